#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cairn {

// Shows the engine, which knows no form of tool call, where one output has calls.
class CallFinder {
 public:
  struct Piece {
    std::string text;
    bool is_call = false;  // Or the blanks that frame one.
  };

  virtual ~CallFinder() = default;

  // Takes the bytes that follow the reasoning. All come out once, in order, as whole characters,
  // as soon as it is known what they are.
  virtual std::vector<Piece> split(std::string_view bytes, bool at_end) = 0;
  // Whether an output whose reasoning is still open would make calls if it ended here.
  virtual bool ends_in_calls(std::string_view output) const = 0;
};

}  // namespace cairn
