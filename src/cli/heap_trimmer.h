#pragma once

#include <thread>

namespace cairn {

// While it lives, freed memory goes back to the system every few seconds. The allocator returns
// only the top of a heap by itself, so a server would keep what its worst burst took, and more as
// cached states scatter over the heap. Make it before any other thread.
class HeapTrimmer {
 public:
  HeapTrimmer();

 private:
  std::jthread thread_;
};

}  // namespace cairn
