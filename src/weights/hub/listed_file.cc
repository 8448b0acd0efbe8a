#include "weights/hub/listed_file.h"

#include <algorithm>

#include "base/ascii.h"

namespace cairn {

bool ListedFile::is_gguf() const {
  return lower_case(path).ends_with(".gguf");
}

bool is_plain_path(std::string_view path) {
  const auto is_special = [](unsigned char c) {
    return c < ' ' || c == 0x7F || c == '\\' || c == '"';
  };
  const std::string framed = "/" + std::string(path) + "/";
  const auto has = [&](const char* part) { return framed.find(part) != std::string::npos; };
  return std::ranges::none_of(path, is_special) && !has("//") && !has("/./") && !has("/../");
}

bool is_checksum(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace cairn
