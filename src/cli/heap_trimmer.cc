#include "cli/heap_trimmer.h"

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/process.h"

namespace cairn {
namespace {

constexpr std::chrono::seconds kTrimInterval{5};

void trim_until(const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex);
  while (!stopped.wait_for(lock, stop, kTrimInterval, [&] { return stop.stop_requested(); })) {
    return_freed_memory();
  }
}

}  // namespace

HeapTrimmer::HeapTrimmer() {
  // Loading a model sets this too, but by then a router's connections have made their own heaps,
  // and trimming leaves some MiB at the top of each.
  share_heaps();
  thread_ = std::jthread(trim_until);
}

}  // namespace cairn
