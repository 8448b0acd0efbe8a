#pragma once

#include <curl/curl.h>

#include <memory>
#include <string>

#include "base/error.h"

namespace cairn {

// Empty when the address lacks that part. A port that is left out is the scheme's own.
inline std::string url_part(CURLU* url, CURLUPart which) {
  char* text = nullptr;
  curl_url_get(url, which, &text, which == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0);
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return text != nullptr ? text : "";
}

// Throws kNetwork.
template <class Setting>
void set_curl_option(CURL* handle, CURLoption option, Setting setting) {
  if (const CURLcode result = curl_easy_setopt(handle, option, setting); result != CURLE_OK) {
    fail(ErrorCode::kNetwork, "libcurl refuses a setting: {}", curl_easy_strerror(result));
  }
}

}  // namespace cairn
