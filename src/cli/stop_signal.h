#pragma once

#include <csignal>
#include <initializer_list>
#include <utility>
#include <vector>

namespace cairn {

// While it lives, its signals are noted instead of ending the process. One that comes a second time
// ends it as usual. Only one may live at a time.
class StopSignal {
 public:
  explicit StopSignal(std::initializer_list<int> signals);
  StopSignal(const StopSignal&) = delete;
  StopSignal& operator=(const StopSignal&) = delete;
  ~StopSignal();

  // From now on `signal`, one of its own, is noted however often it comes.
  void tolerate(int signal);

  // Whether a signal has come since the last call.
  bool take();
  // Returns the signal that came last.
  int wait();

 private:
  std::vector<std::pair<int, struct sigaction>> replaced_;
};

}  // namespace cairn
