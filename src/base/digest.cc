#include "base/digest.h"

#include <openssl/evp.h>

#include <array>

#include "base/error.h"

namespace cairn {
namespace {

void check(bool succeeded) {
  if (!succeeded) {
    fail(ErrorCode::kIo, "OpenSSL cannot compute a checksum; check its configuration");
  }
}

}  // namespace

Digest::Digest(Algorithm algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const EVP_MD* method = algorithm == Algorithm::kSha1 ? EVP_sha1() : EVP_sha256();
  check(context_ && EVP_DigestInit_ex(context_.get(), method, nullptr) == 1);
}

void Digest::add(std::string_view bytes) {
  check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Digest::finish() {
  return to_hexadecimal(finish_as_bytes());
}

std::string Digest::finish_as_bytes() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  check(EVP_DigestFinal_ex(context_.get(), bytes.data(), &size) == 1);
  return {bytes.begin(), bytes.begin() + size};
}

std::string to_hexadecimal(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const char each : bytes) {
    const auto byte = static_cast<unsigned char>(each);
    text += kDigits[byte / 16];
    text += kDigits[byte % 16];
  }
  return text;
}

std::string fingerprint(std::string_view text) {
  Digest digest(Digest::Algorithm::kSha256);
  digest.add(text);
  return digest.finish().substr(0, 16);
}

}  // namespace cairn
