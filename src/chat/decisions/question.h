#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <string>
#include <vector>

namespace cairn {

inline constexpr std::size_t kMostOptions = 255;

// A state, a question or an option: plain text, or a structured value as JSON.
struct Content {
  // A string is text and null is empty. Other values keep the order of their keys.
  static Content from_json(const nlohmann::ordered_json& value);

  // Text is quoted and escaped.
  std::string as_json() const;

  std::string text;
  bool is_json = false;

  bool operator==(const Content&) const = default;
};

struct Question {
  Content instructions;
  std::vector<Content> options;  // 1 to kMostOptions.
  bool is_scale = false;         // The options are ordered levels, which may only be reversed.
};

}  // namespace cairn
