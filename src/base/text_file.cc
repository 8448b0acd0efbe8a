#include "base/text_file.h"

#include "base/text_lines.h"

namespace cairn {

std::string read_text_file(const std::string& path) {
  TextLines lines(path);
  std::string text;
  while (const std::optional<std::string> line = lines.next()) {
    text += *line;
    text += lines.had_line_break() ? "\n" : "";
  }
  return text;
}

}  // namespace cairn
