#include "server/api_keys.h"

#include <openssl/crypto.h>
#include <strings.h>

#include <algorithm>

namespace cairn {

bool is_authorised(std::span<const std::string> keys, std::string_view authorization,
                   std::string_view x_api_key) {
  const std::string bearer = "Bearer ";
  const std::string scheme(authorization.substr(0, bearer.size()));
  if (strcasecmp(scheme.c_str(), bearer.c_str()) == 0) {
    authorization.remove_prefix(bearer.size());
  }
  return keys.empty() || std::ranges::any_of(keys, [&](const std::string& key) {
           const auto is_key = [&](std::string_view given) {
             return given.size() == key.size() &&
                    CRYPTO_memcmp(given.data(), key.data(), key.size()) == 0;
           };
           return is_key(authorization) || is_key(x_api_key);
         });
}

}  // namespace cairn
