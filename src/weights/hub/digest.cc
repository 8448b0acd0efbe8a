#include "weights/hub/digest.h"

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
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  check(EVP_DigestFinal_ex(context_.get(), bytes.data(), &size) == 1);
  std::string text;
  for (unsigned index = 0; index < size; ++index) {
    text += fmt::format("{:02x}", bytes[index]);
  }
  return text;
}

std::string fingerprint(std::string_view text) {
  Digest digest(Digest::Algorithm::kSha256);
  digest.add(text);
  return digest.finish().substr(0, 16);
}

}  // namespace cairn
