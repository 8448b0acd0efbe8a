#include "chat/output/bare_value.h"

#include <algorithm>
#include <utility>

#include "chat/chat_json.h"
#include "chat/output/unread.h"

namespace cairn {
namespace {

constexpr std::size_t kLongestKeyword = std::string_view("false").size();

}  // namespace

std::string BareValue::append(std::string_view text) {
  if (kind_ != Kind::kInDoubt) {
    return kind_ == Kind::kString ? escape_json(text) : nested(text);
  }
  held_ += text;
  return decide();
}

std::string BareValue::finish() {
  if (kind_ != Kind::kInDoubt) {
    return kind_ == Kind::kString ? "\"" : "";
  }
  const std::string_view text =
      types_.string ? std::string_view(held_) : without_outer_blanks(held_);
  // Templates print these three as Python does.
  if (types_.boolean && (text == "true" || text == "True")) {
    return "true";
  }
  if (types_.boolean && (text == "false" || text == "False")) {
    return "false";
  }
  if ((types_.null || !types_.string) && (text == "null" || text == "None")) {
    return "null";
  }
  if (!text.empty() && may_be_json(text.front()) && is_json(text)) {
    return std::string(text);
  }
  return '"' + escape_json(held_) + '"';
}

std::string BareValue::abandon() {
  return kind_ == Kind::kInDoubt ? '"' + escape_json(held_) : "";
}

bool BareValue::may_be_json(char first) const {
  return (types_.object && first == '{') || (types_.array && first == '[') ||
         (types_.number && (first == '-' || (first >= '0' && first <= '9')));
}

std::string BareValue::decide() {
  if (types_.string) {
    if (held_.size() <= kLongestKeyword || may_be_json(held_.front())) {
      return "";
    }
    kind_ = Kind::kString;
    return '"' + escape_json(held_);
  }
  leading_blanks_ = std::min(held_.find_first_not_of(kJsonBlanks, leading_blanks_), held_.size());
  const std::string_view text = std::string_view(held_).substr(leading_blanks_);
  if (!(text.starts_with('{') || text.starts_with('[')) || !may_be_json(text.front())) {
    return "";
  }
  kind_ = Kind::kNested;
  return nested(text);
}

// Whatever follows the value's end stays, and makes the call malformed.
std::string BareValue::nested(std::string_view text) {
  std::string json;
  if (!scanner_.is_broken()) {
    text.remove_prefix(scanner_.scan(text, json));
  }
  return json.append(text);
}

}  // namespace cairn
