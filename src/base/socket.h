#pragma once

#include <chrono>
#include <cstddef>
#include <span>

#include "base/descriptor.h"

namespace cairn {

// Owns a connected socket. Only wait() blocks, and a peer that has gone raises no signal.
class Socket {
 public:
  enum class Direction { kIn, kOut };
  enum class Readiness { kReady, kNotYet, kFailed };
  struct Moved {
    std::ptrdiff_t bytes;  // -1 for a failure, and 0 once the peer has sent all.
    bool may_retry;        // The failure was only that it would have had to wait.
  };

  explicit Socket(int number) : descriptor_(number) {}

  int number() const { return descriptor_.number(); }

  Readiness wait(Direction direction, std::chrono::milliseconds longest) const;
  Moved receive(std::span<char> destination) const;
  Moved send(std::span<const char> bytes) const;
  void finish_sending() const;

 private:
  Descriptor descriptor_;
};

// Lets an unbound socket take a port that a stopped server has just left, but not a busy one.
void allow_rebinding(int socket);

}  // namespace cairn
