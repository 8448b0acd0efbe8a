#include "base/text_lines.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace cairn {

TextLines::TextLines(std::string path)
    : path_(std::move(path)),
      file_(std::fopen(path_.c_str(), "rb"), [](std::FILE* file) { std::fclose(file); }) {
  if (!file_) {
    fail_to_read();
  }
  std::array<char, 3> first{};
  unread_.assign(first.data(), std::fread(first.data(), 1, first.size(), file_.get()));
  if (unread_ == "\xEF\xBB\xBF") {
    unread_.clear();
  } else if (unread_.starts_with("\xFF\xFE") || unread_.starts_with("\xFE\xFF")) {
    encoding_ = unread_[0] == '\xFF' ? Encoding::kUtf16LittleEndian : Encoding::kUtf16BigEndian;
    unread_.erase(0, 2);
  }
}

void TextLines::fail_to_read() const {
  fail(ErrorCode::kIo, "cannot read {} ({}); check the path", path_, std::strerror(errno));
}

void TextLines::fail_as_damaged_utf16() const {
  fail(ErrorCode::kInvalidArgument, "{} is damaged UTF-16 text; save it as UTF-8", path_);
}

int TextLines::read_byte() {
  if (!unread_.empty()) {
    const int byte = static_cast<unsigned char>(unread_.front());
    unread_.erase(0, 1);
    return byte;
  }
  const int byte = getc_unlocked(file_.get());
  if (byte == EOF && std::ferror(file_.get()) != 0) {
    fail_to_read();
  }
  return byte;
}

int TextLines::read_unit() {
  const int first = read_byte();
  if (encoding_ == Encoding::kUtf8 || first == EOF) {
    return first;
  }
  const int second = read_byte();
  if (second == EOF) {
    fail_as_damaged_utf16();
  }
  return encoding_ == Encoding::kUtf16BigEndian ? first << 8 | second : second << 8 | first;
}

template <class Text>
Text TextLines::read_line() {
  Text line;
  int unit = read_unit();
  if (after_carriage_return_ && unit == '\n') {
    unit = read_unit();
  }
  for (; unit != EOF && unit != '\n' && unit != '\r'; unit = read_unit()) {
    if (unit == 0) {
      fail(ErrorCode::kInvalidArgument, "{} is not UTF-8 text; save it as UTF-8", path_);
    }
    line += static_cast<Text::value_type>(unit);
  }
  after_carriage_return_ = unit == '\r';
  had_line_break_ = unit != EOF;
  return line;
}

std::optional<std::string> TextLines::next() {
  std::string line;
  if (encoding_ == Encoding::kUtf8) {
    line = read_line<std::string>();
  } else {
    try {
      // The standard library's one conversion that needs no locale and is not deprecated.
      line = std::filesystem::path(read_line<std::u16string>()).string();
    } catch (const std::system_error&) {
      fail_as_damaged_utf16();
    }
  }
  if (line.empty() && !had_line_break_) {
    return std::nullopt;
  }
  ++number_;
  return line;
}

}  // namespace cairn
