#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>

namespace cairn {

// A running checksum.
class Digest {
 public:
  enum class Algorithm { kSha1, kSha256 };

  explicit Digest(Algorithm algorithm);

  void add(std::string_view bytes);
  // In lower-case hexadecimal, or as bytes. Nothing may be added afterwards.
  std::string finish();
  std::string finish_as_bytes();

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

// Two lower-case digits a byte.
std::string to_hexadecimal(std::string_view bytes);

// A short folder name that stands for `text`.
std::string fingerprint(std::string_view text);

}  // namespace cairn
