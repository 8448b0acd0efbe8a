#pragma once

#include <string>
#include <string_view>

#include "chat/output/argument_types.h"
#include "chat/output/json_scanner.h"

namespace cairn {

// Turns an argument's bare text into JSON as it arrives. It holds the text back only while its type
// is in doubt. Text that fits no type of the schema becomes a string.
class BareValue {
 public:
  explicit BareValue(ArgumentTypes types = {}) : types_(types) {}

  // Each returns the JSON that has become certain.
  std::string append(std::string_view text);
  std::string finish();
  // Leaves a string open, so that nobody takes part of a value for the whole.
  std::string abandon();

 private:
  enum class Kind { kInDoubt, kString, kNested };

  bool may_be_json(char first) const;
  std::string decide();
  std::string nested(std::string_view text);

  ArgumentTypes types_;
  Kind kind_ = Kind::kInDoubt;
  std::string held_;
  std::size_t leading_blanks_ = 0;
  JsonScanner scanner_;
};

}  // namespace cairn
