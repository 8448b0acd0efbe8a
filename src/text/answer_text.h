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
  // Follows one stop string through the text, as Knuth, Morris and Pratt do, so that a byte takes
  // constant time however long the string is.
  struct Search {
    std::string stop;
    std::size_t matched = 0;  // The text ends with this much of it.
    // For each length that has matched, the longest shorter start that those bytes end with.
    std::vector<std::size_t> fallbacks = {0, 0};

    // Returns how many bytes of `text` it took to finish the stop string, if it did.
    std::optional<std::size_t> read(std::string_view text);
    std::size_t extend(std::size_t length, char byte) const;
  };

  std::string release(bool at_end);

  std::vector<Search> searches_;
  std::string unfinished_;  // The start of a character.
  std::string held_;        // The start of a stop string.
  std::optional<std::string> found_stop_;
};

}  // namespace cairn
