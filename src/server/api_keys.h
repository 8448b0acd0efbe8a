#pragma once

#include <span>
#include <string>
#include <string_view>

namespace cairn {

// Whether there are no keys, or one of a request's two headers holds one. The time that it takes
// does not show which key matched, or how much of one was right.
bool is_authorised(std::span<const std::string> keys, std::string_view authorization,
                   std::string_view x_api_key);

}  // namespace cairn
