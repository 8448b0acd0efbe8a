#include "text/printable.h"

#include <fmt/format.h>
#include <utf8proc.h>

namespace cairn {
namespace {

bool steers_a_display(utf8proc_int32_t point) {
  return point < ' ' || (point >= 0x7F && point <= 0x9F) ||  // Controls.
         (point >= 0x2028 && point <= 0x202E) ||             // Separators and overrides.
         (point >= 0x2066 && point <= 0x2069);               // Isolates.
}

std::string escape_of(utf8proc_int32_t point) {
  switch (point) {
    case '\n':
      return "\\n";
    case '\r':
      return "\\r";
    case '\t':
      return "\\t";
    default:
      return point < 0x80 ? fmt::format("\\x{:02x}", point) : fmt::format("\\u{:04x}", point);
  }
}

// `is_layout` is given the text from a character on, and says whether that character stays.
std::string escape_controls(std::string_view bytes, bool (*is_layout)(std::string_view)) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    utf8proc_int32_t point = 0;
    const utf8proc_ssize_t read = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(bytes.data()), std::ssize(bytes), &point);
    const std::size_t width = read > 0 ? static_cast<std::size_t>(read) : 1;
    if (read <= 0) {
      text += fmt::format("\\x{:02x}", static_cast<unsigned char>(bytes.front()));
    } else if (steers_a_display(point) && !is_layout(bytes)) {
      text += escape_of(point);
    } else {
      text += bytes.substr(0, width);
    }
    bytes.remove_prefix(width);
  }
  return text;
}

}  // namespace

std::string printable(std::string_view bytes) {
  return escape_controls(bytes, [](std::string_view /*rest*/) { return false; });
}

std::string printable_prose(std::string_view bytes) {
  return escape_controls(
      bytes, [](std::string_view rest) { return rest.front() == '\n' || rest.front() == '\t'; });
}

std::string printable_error(std::string_view bytes) {
  return escape_controls(bytes, [](std::string_view rest) { return rest.starts_with("\n  "); });
}

}  // namespace cairn
