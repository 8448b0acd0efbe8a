#pragma once

#include <string>
#include <string_view>

namespace cairn {

// `text` with `to` for each `from`. It copies, since replacing in place takes quadratic time.
inline std::string with_replaced(std::string_view text, std::string_view from,
                                 std::string_view to) {
  std::string result;
  for (auto at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

}  // namespace cairn
