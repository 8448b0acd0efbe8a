#pragma once

#include <csignal>
#include <initializer_list>
#include <utility>
#include <vector>

namespace cairn {

enum class Signal { kInterrupt = SIGINT, kTerminate = SIGTERM };

// While it lives, its signals are noted instead of ending the process. One that comes a second time
// ends it as usual. Only one may live at a time.
class StopSignal {
 public:
  explicit StopSignal(std::initializer_list<Signal> signals);
  StopSignal(const StopSignal&) = delete;
  StopSignal& operator=(const StopSignal&) = delete;
  ~StopSignal();

  // From now on `signal`, one of its own, is noted however often it comes.
  void tolerate(Signal signal);

  // Whether a signal has come since the last call.
  bool take();
  // Returns the signal that came last.
  Signal wait();

 private:
  std::vector<std::pair<int, struct sigaction>> replaced_;
};

// From now on a limit on the size of files fails a write, and does not end the process.
void survive_file_size_limit();

}  // namespace cairn
