#include "cli/blanks.h"

#include <cstddef>
#include <utility>

namespace cairn {

std::string_view without_blanks(std::string_view text) {
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view blank : {" ", "\t", "\n", "\u00A0"}) {
      text.remove_prefix(text.starts_with(blank) ? blank.size() : 0);
      text.remove_suffix(text.ends_with(blank) ? blank.size() : 0);
    }
  }
  return text;
}

}  // namespace cairn
