#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

#include "weights/hub/pull_observer.h"

namespace cairn {

// Shows progress on standard error: one redrawn line on a terminal, and a line for each tenth in a
// log. A pull's tasks under a mebibyte pass in silence.
class ProgressBar : public PullObserver {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() override { end_line(); }

  void progress(std::string_view task, std::size_t done, std::size_t total) override;
  void notice(std::string_view message) override;
  // For work that is not counted in bytes, such as "40% of 777 " and `words`.
  void count(std::string_view task, std::size_t done, std::size_t total, std::string_view words);

 private:
  using Clock = std::chrono::steady_clock;

  bool is_due(std::string_view task, std::size_t done, std::size_t total);
  void draw(std::string_view amount);
  void end_line();

  bool on_terminal_;
  bool line_open_ = false;
  std::string task_;
  std::size_t first_done_ = 0;
  double fraction_ = 0;
  int shown_tenths_ = -1;
  Clock::time_point began_;
  Clock::time_point drawn_;
};

}  // namespace cairn
