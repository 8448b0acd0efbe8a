#include "chat/output/json_scanner.h"

#include "chat/chat_json.h"

namespace cairn {

std::size_t JsonScanner::scan(std::string_view text, std::string& json) {
  std::size_t at = 0;
  for (; at < text.size() && !has_ended_; ++at) {
    const char c = text[at];
    if (!in_string_ && c == '<') {
      is_broken_ = true;
      break;
    }
    if (in_string_ && !is_escaped_ && static_cast<unsigned char>(c) < ' ') {
      json += escape_json(text.substr(at, 1));
      continue;
    }
    json += c;
    if (in_string_) {
      in_string_ = is_escaped_ || c != '"';
      is_escaped_ = !is_escaped_ && c == '\\';
    } else if (c == '"') {
      in_string_ = true;
    } else if (c == '{' || c == '[') {
      ++depth_;
    } else if (c == '}' || c == ']') {
      --depth_;
    }
    has_ended_ = !in_string_ && depth_ == 0;
  }
  return at;
}

}  // namespace cairn
