#include "cli/text_file.h"

#include "base/error.h"

namespace cairn {

std::string read_value_file(const std::string& path) {
  std::string text = read_text_file(path);
  if (text.find_first_not_of(" \t\n") == std::string::npos) {
    fail(ErrorCode::kInvalidArgument, "{} is empty; write its text or leave the flag out", path);
  }
  if (text.ends_with('\n')) {
    text.pop_back();
  }
  return text;
}

}  // namespace cairn
