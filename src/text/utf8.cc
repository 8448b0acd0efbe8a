#include "text/utf8.h"

#include <algorithm>

namespace cairn {
namespace {

// How a non-empty string starts: `valid` bytes of a character that needs `needed`.
struct Start {
  std::size_t valid = 0;
  std::size_t needed = 1;
};

// Follows the table of well-formed byte sequences in chapter 3 of the Unicode standard.
Start read_start(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  if (lead < 0x80) {
    return {1, 1};
  }
  if (lead < 0xC2 || lead > 0xF4) {
    return {0, 1};
  }
  Start start{1, lead < 0xE0 ? 2U : lead < 0xF0 ? 3U : 4U};
  unsigned least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (; start.valid < std::min(start.needed, bytes.size()); ++start.valid) {
    const auto byte = static_cast<unsigned char>(bytes[start.valid]);
    if (byte < least || byte > most) {
      break;
    }
    least = 0x80;
    most = 0xBF;
  }
  return start;
}

}  // namespace

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const Start start = read_start(bytes);
    text += start.valid == start.needed ? bytes.substr(0, start.valid) : "\uFFFD";
    bytes.remove_prefix(std::max<std::size_t>(start.valid, 1));
  }
  return text;
}

std::size_t unfinished_utf8(std::string_view bytes) {
  for (std::size_t length = 1; length <= std::min<std::size_t>(3, bytes.size()); ++length) {
    const Start start = read_start(bytes.substr(bytes.size() - length));
    if (start.valid == length && start.needed > length) {
      return length;
    }
  }
  return 0;
}

}  // namespace cairn
