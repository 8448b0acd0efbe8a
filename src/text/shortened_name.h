#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "text/utf8.h"

namespace cairn {

inline constexpr std::size_t kLongestRepeatedName = 1024;

// For a name that a request gives once and Cairn repeats for each of many things, which would
// otherwise take memory that grows with the square of the request's size.
inline std::string shortened_name(std::string_view name) {
  if (name.size() <= kLongestRepeatedName) {
    return std::string(name);
  }
  name = name.substr(0, kLongestRepeatedName);
  name.remove_suffix(unfinished_utf8(name));
  return std::string(name) + "...";
}

}  // namespace cairn
