#pragma once

#include <nlohmann/json.hpp>

#include <string_view>

#include "base/ascii.h"

namespace cairn {

// For files that people write: the member with the lower-case `name`, or else the first with that
// name in another letter case. Null if it is absent or null, or if `object` is no object.
inline const nlohmann::ordered_json* find_in_any_case(const nlohmann::ordered_json& object,
                                                      std::string_view name) {
  if (!object.is_object()) {
    return nullptr;
  }
  const nlohmann::ordered_json* found = nullptr;
  for (auto member = object.begin(); member != object.end(); ++member) {
    if (member.key() == name || (found == nullptr && lower_case(member.key()) == name)) {
      found = &*member;
    }
  }
  return found == nullptr || found->is_null() ? nullptr : found;
}

}  // namespace cairn
