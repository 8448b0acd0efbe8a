#include "server/api_keys.h"

#include <openssl/crypto.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/digest.h"

namespace cairn {
namespace {

// Digests have one length, so comparing them does not stop early at a wrong length.
std::string digest_of(std::string_view text) {
  Digest digest(Digest::Algorithm::kSha256);
  digest.add(text);
  return digest.finish_as_bytes();
}

std::string_view without_scheme(std::string_view authorization) {
  constexpr std::string_view kBearer = "bearer ";
  if (lower_case(authorization.substr(0, kBearer.size())) != kBearer) {
    return authorization;
  }
  return authorization.substr(
      std::min(authorization.find_first_not_of(' ', kBearer.size()), authorization.size()));
}

}  // namespace

bool is_authorised(std::span<const std::string> keys, std::string_view authorization,
                   std::string_view x_api_key) {
  if (keys.empty()) {
    return true;
  }
  const std::string offers[] = {digest_of(without_scheme(authorization)), digest_of(x_api_key)};
  int matches = 0;
  for (const std::string& key : keys) {
    const std::string wanted = digest_of(key);
    for (const std::string& offer : offers) {
      matches += static_cast<int>(CRYPTO_memcmp(offer.data(), wanted.data(), wanted.size()) == 0);
    }
  }
  return matches > 0;
}

}  // namespace cairn
