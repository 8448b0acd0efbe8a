#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <optional>
#include <span>

#include "base/socket.h"
#include "server/http_options.h"
#include "server/route.h"

namespace cairn {

// One accepted connection, which it closes. Every wait has a deadline and ends when the server
// stops, so no client can hold a thread for ever. Only the connection's thread calls it.
class ClientSocket {
 public:
  // `options` and `stopping` must outlive it.
  ClientSocket(int descriptor, const HttpOptions& options, const std::atomic<bool>& stopping)
      : socket_(descriptor), options_(&options), stopping_(&stopping) {}
  ClientSocket(const ClientSocket&) = delete;
  ClientSocket& operator=(const ClientSocket&) = delete;
  ~ClientSocket();

  int descriptor() const { return socket_.number(); }

  // The parts of a request, in order. The first returns false if no request comes.
  bool await_head();
  void start_body();
  void start_response() { part_ = Part::kResponse; }

  // Both return a count of bytes, or -1. Reading gives 0 at the end, and fails in a response.
  std::ptrdiff_t read(std::span<char> destination);
  std::ptrdiff_t write(std::span<const char> bytes);
  bool has_unread_bytes() const { return !unread_.empty(); }

  // The limit that made a read fail.
  const std::optional<Failure>& broken_limit() const { return broken_limit_; }

 private:
  using Clock = std::chrono::steady_clock;
  enum class Part { kHead, kBody, kResponse };

  bool await(Socket::Direction direction, Clock::time_point deadline) const;
  std::ptrdiff_t refill();

  Socket socket_;
  const HttpOptions* options_;
  const std::atomic<bool>* stopping_;
  std::array<char, 16384> buffer_ = {};
  std::span<const char> unread_;
  Part part_ = Part::kHead;
  Clock::time_point part_started_;
  std::size_t part_bytes_ = 0;
  std::optional<Failure> broken_limit_;
};

}  // namespace cairn
