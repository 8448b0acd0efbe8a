#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cairn {

// Turns the bytes of generated tokens into text that is safe to send: whole UTF-8 characters, and
// nothing that is or may become a stop string.
class AnswerText {
 public:
  explicit AnswerText(const std::vector<std::string>& stop_strings);

  // Both return the text that has become safe. Nothing follows a stop string.
  std::string append(std::string_view bytes);
  std::string finish();

  const std::optional<std::string>& found_stop() const { return found_stop_; }

 private:
  std::string release(bool at_end);

  std::vector<std::string> stop_strings_;
  std::string unfinished_;  // The start of a character.
  std::string held_;        // The start of a stop string.
  std::optional<std::string> found_stop_;
};

}  // namespace cairn
