#pragma once

#include <string_view>

#include "server/route.h"

namespace cairn {

// Whether a GET is for one of the files in web/, which the build embeds. At / only a client whose
// `accept` header prefers HTML gets the page.
bool asks_for_web_page(std::string_view path, std::string_view accept);

// Answers those requests. The files are the same for every server, and hold nothing private.
Route web_page_route();

}  // namespace cairn
