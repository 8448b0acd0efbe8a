#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace cairn {

// Gathers what is wrong with a file, so that one run reports many lines.
class Faults {
 public:
  explicit Faults(std::string path) : path_(std::move(path)) {}

  void add(std::size_t line, std::string_view fault) {
    if (++count_ <= kMostListed) {
      list_ += fmt::format("\n  line {}: {}", line, fault);
    }
  }

  // Throws kInvalidArgument if there are any.
  void report() const {
    if (count_ > 0) {
      fail(ErrorCode::kInvalidArgument, "{} has {} fault{}, so nothing was scored{}{}", path_,
           count_, count_ == 1 ? "" : "s", list_,
           count_ > kMostListed ? fmt::format("\n  and {} more", count_ - kMostListed) : "");
    }
  }

 private:
  static constexpr std::size_t kMostListed = 10;

  std::string path_;
  std::size_t count_ = 0;
  std::string list_;
};

}  // namespace cairn
