#include "cli/time_left.h"

#include <fmt/format.h>

namespace cairn {

double TimeLeft::seconds_spent() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count();
}

std::string TimeLeft::estimate(double done, double left) const {
  const double seconds = seconds_spent() * left / done;
  if (seconds < 100) {
    return fmt::format("{:.0f} s", seconds);
  }
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60)
                        : fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace cairn
