#pragma once

#include <cstddef>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>

namespace cairn {

// Reads a file or pipe of any size line by line, as UTF-8 without a byte order mark. A line ends
// with LF, CRLF or CR, and UTF-16 is known by its mark. Every call throws kIo or kInvalidArgument.
class TextLines {
 public:
  explicit TextLines(std::string path);

  const std::string& path() const { return path_; }

  // Without its line break. Nothing at the end of the file.
  std::optional<std::string> next();
  // Both are about the last line that next() gave. The first is line 1.
  std::size_t number() const { return number_; }
  bool had_line_break() const { return had_line_break_; }

 private:
  enum class Encoding { kUtf8, kUtf16LittleEndian, kUtf16BigEndian };

  int read_byte();
  int read_unit();
  template <class Text>
  Text read_line();
  [[noreturn]] void fail_to_read() const;
  [[noreturn]] void fail_as_damaged_utf16() const;

  std::string path_;
  std::unique_ptr<std::FILE, void (*)(std::FILE*)> file_;
  Encoding encoding_ = Encoding::kUtf8;
  std::string unread_;  // First bytes that turned out to be no mark.
  bool after_carriage_return_ = false;
  bool had_line_break_ = false;
  std::size_t number_ = 0;
};

}  // namespace cairn
