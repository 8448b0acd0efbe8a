#include "server/client_socket.h"

#include <fmt/format.h>

#include <algorithm>

namespace cairn {
namespace {

constexpr std::chrono::milliseconds kStopCheck{100};
constexpr std::size_t kLargestHead = std::size_t{64} * 1024;
// A body earns a second beyond the timeout with each of these, so a trickle runs out of time.
constexpr std::size_t kSlowestBytesPerSecond = 16384;
constexpr std::chrono::seconds kLinger{5};

}  // namespace

// Closing with bytes unread resets the connection, and the client would lose its error message.
ClientSocket::~ClientSocket() {
  socket_.finish_sending();
  const Clock::time_point deadline = Clock::now() + kLinger;
  while (part_ == Part::kResponse && Clock::now() < deadline &&
         await(Socket::Direction::kIn, deadline) && socket_.receive(buffer_).bytes > 0) {
  }
}

// A stopping server reads no more, but still writes to a client that is ready for it.
bool ClientSocket::await(Socket::Direction direction, Clock::time_point deadline) const {
  while (direction == Socket::Direction::kOut || !*stopping_) {
    const Socket::Readiness readiness = socket_.wait(direction, kStopCheck);
    if (readiness == Socket::Readiness::kReady) {
      return true;
    }
    if (readiness == Socket::Readiness::kFailed || *stopping_ || Clock::now() >= deadline) {
      break;
    }
  }
  return false;
}

bool ClientSocket::await_head() {
  part_ = Part::kHead;
  part_bytes_ = 0;
  const bool has_come =
      has_unread_bytes() || await(Socket::Direction::kIn, Clock::now() + options_->idle_timeout);
  part_started_ = Clock::now();
  return has_come;
}

void ClientSocket::start_body() {
  part_ = Part::kBody;
  part_bytes_ = 0;
  part_started_ = Clock::now();
}

std::ptrdiff_t ClientSocket::refill() {
  const bool is_head = part_ == Part::kHead;
  const std::chrono::seconds earned(part_bytes_ / kSlowestBytesPerSecond);
  const Clock::time_point deadline =
      is_head ? part_started_ + options_->idle_timeout
              : std::min(Clock::now(), part_started_ + earned) + options_->timeout;
  while (Clock::now() < deadline && await(Socket::Direction::kIn, deadline)) {
    const auto [count, may_retry] = socket_.receive(buffer_);
    if (!may_retry) {
      unread_ =
          std::span(buffer_).first(static_cast<std::size_t>(std::max<std::ptrdiff_t>(count, 0)));
      return count;
    }
  }
  if (*stopping_) {
    broken_limit_ = {503, "the server is stopping; send the request again once it is back"};
  } else {
    broken_limit_ = {408, is_head ? "the headers came too slowly for --idle-timeout"
                                  : "the body came too slowly for --timeout"};
  }
  return -1;
}

std::ptrdiff_t ClientSocket::read(std::span<char> destination) {
  if (part_ == Part::kResponse) {
    return -1;
  }
  if (part_ == Part::kHead && part_bytes_ >= kLargestHead) {
    broken_limit_ = {
        431, fmt::format("the headers are larger than {} KiB; send less", kLargestHead / 1024)};
    return -1;
  }
  if (unread_.empty()) {
    if (const std::ptrdiff_t count = refill(); count <= 0) {
      return count;
    }
  }
  const std::size_t count = std::min(destination.size(), unread_.size());
  std::ranges::copy(unread_.first(count), destination.begin());
  unread_ = unread_.subspan(count);
  part_bytes_ += count;
  return static_cast<std::ptrdiff_t>(count);
}

std::ptrdiff_t ClientSocket::write(std::span<const char> bytes) {
  const Clock::time_point deadline = Clock::now() + options_->timeout;
  while (true) {
    const auto [count, may_retry] = socket_.send(bytes);
    if (!may_retry || !await(Socket::Direction::kOut, deadline)) {
      return count;
    }
  }
}

}  // namespace cairn
