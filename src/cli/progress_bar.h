#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

#include "weights/hub/pull_observer.h"

namespace cairn {

// Shows a pull on standard error: one redrawn line on a terminal, and a line for each tenth in a
// log. Tasks under a mebibyte pass in silence.
class ProgressBar : public PullObserver {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() override { end_line(); }

  void progress(std::string_view task, std::size_t done, std::size_t total) override;
  void notice(std::string_view message) override;

 private:
  using Clock = std::chrono::steady_clock;

  void draw(std::size_t done, std::size_t total, double fraction);
  void end_line();

  bool on_terminal_;
  bool line_open_ = false;
  std::string task_;
  std::size_t first_done_ = 0;
  int shown_tenths_ = -1;
  Clock::time_point began_;
  Clock::time_point drawn_;
};

}  // namespace cairn
