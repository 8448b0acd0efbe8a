#pragma once

#include <chrono>
#include <string>

namespace cairn {

// Estimates the rest of a job from the time since this was made.
class TimeLeft {
 public:
  double seconds_spent() const;
  // Such as "40 s", "12 min" or "2.5 h". Both amounts are in one unit, and `done` is above 0.
  std::string estimate(double done, double left) const;

 private:
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

}  // namespace cairn
