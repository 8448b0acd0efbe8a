#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace cairn {

// Finds the end of a JSON string, array or object that arrives in pieces, by its quotes and
// brackets alone.
class JsonScanner {
 public:
  // Adds the value's next bytes to `json`, escaping the line breaks and tabs that models leave bare
  // in strings. Returns how many of `text` it took: all, unless the value ends or breaks.
  std::size_t scan(std::string_view text, std::string& json);

  bool has_ended() const { return has_ended_; }
  // A tag began outside any string, so the model has left the value unclosed.
  bool is_broken() const { return is_broken_; }

 private:
  std::size_t depth_ = 0;
  bool in_string_ = false;
  bool is_escaped_ = false;
  bool has_ended_ = false;
  bool is_broken_ = false;
};

}  // namespace cairn
