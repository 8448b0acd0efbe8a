#include "base/text_file.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <string_view>

#include "base/error.h"

namespace cairn {
namespace {

// What Windows PowerShell writes. `bytes` starts with the mark, which is kept.
std::string from_utf16(std::string_view bytes, const std::string& path) {
  const std::size_t high = bytes.front() == '\xFE' ? 0 : 1;
  std::u16string units;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    units += static_cast<char16_t>(static_cast<unsigned char>(bytes[at + high]) << 8 |
                                   static_cast<unsigned char>(bytes[at + 1 - high]));
  }
  try {
    // The standard library's one conversion that needs no locale and is not deprecated.
    return std::filesystem::path(units).string();
  } catch (const std::system_error&) {
    fail(ErrorCode::kInvalidArgument, "{} is damaged UTF-16 text; save it as UTF-8", path);
  }
}

}  // namespace

std::string read_text_file(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
  std::string bytes;
  std::array<char, 4096> block{};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
  }
  if (!file || std::ferror(file.get()) != 0) {
    fail(ErrorCode::kIo, "cannot read {} ({}); check the path", path, std::strerror(errno));
  }
  if (bytes.size() % 2 == 0 && (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))) {
    bytes = from_utf16(bytes, path);
  }
  if (bytes.find('\0') != std::string::npos) {
    fail(ErrorCode::kInvalidArgument, "{} is not UTF-8 text; save it as UTF-8", path);
  }

  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text;
  for (std::size_t at = bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
       at < bytes.size(); ++at) {
    if (bytes[at] != '\r' || bytes[at + 1] != '\n') {
      text += bytes[at] == '\r' ? '\n' : bytes[at];
    }
  }
  return text;
}

}  // namespace cairn
