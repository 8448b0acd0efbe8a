#include "server/client_socket.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace cairn {
namespace {

constexpr int kStopCheckMilliseconds = 100;
constexpr std::size_t kLargestHead = std::size_t{64} * 1024;
// A body earns a second beyond the timeout with each of these, so a trickle runs out of time.
constexpr std::size_t kSlowestBytesPerSecond = 16384;
constexpr std::chrono::seconds kLinger{5};

bool is_passing(int error) {
  return error == EAGAIN || error == EINTR;
}

}  // namespace

// Closing with bytes unread resets the connection, and the client would lose its error message.
ClientSocket::~ClientSocket() {
  shutdown(descriptor_, SHUT_WR);
  const Clock::time_point deadline = Clock::now() + kLinger;
  while (part_ == Part::kResponse && Clock::now() < deadline && await(POLLIN, deadline) &&
         recv(descriptor_, buffer_.data(), buffer_.size(), MSG_DONTWAIT) > 0) {
  }
  close(descriptor_);
}

// A stopping server reads no more, but still writes to a client that is ready for it.
bool ClientSocket::await(short event, Clock::time_point deadline) const {
  while (event == POLLOUT || !*stopping_) {
    pollfd watched = {.fd = descriptor_, .events = event, .revents = 0};
    const int ready = poll(&watched, 1, kStopCheckMilliseconds);
    if (ready > 0) {
      return true;
    }
    if ((ready < 0 && !is_passing(errno)) || *stopping_ || Clock::now() >= deadline) {
      break;
    }
  }
  return false;
}

bool ClientSocket::await_head() {
  part_ = Part::kHead;
  part_bytes_ = 0;
  const bool has_come = has_unread_bytes() || await(POLLIN, Clock::now() + options_->idle_timeout);
  part_started_ = Clock::now();
  return has_come;
}

void ClientSocket::start_body() {
  part_ = Part::kBody;
  part_bytes_ = 0;
  part_started_ = Clock::now();
}

ssize_t ClientSocket::refill() {
  const bool is_head = part_ == Part::kHead;
  const std::chrono::seconds earned(part_bytes_ / kSlowestBytesPerSecond);
  const Clock::time_point deadline =
      is_head ? part_started_ + options_->idle_timeout
              : std::min(Clock::now(), part_started_ + earned) + options_->timeout;
  while (Clock::now() < deadline && await(POLLIN, deadline)) {
    const ssize_t count = recv(descriptor_, buffer_.data(), buffer_.size(), MSG_DONTWAIT);
    if (count >= 0 || !is_passing(errno)) {
      unread_ = std::span(buffer_).first(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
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

ssize_t ClientSocket::read(std::span<char> destination) {
  if (part_ == Part::kResponse) {
    return -1;
  }
  if (part_ == Part::kHead && part_bytes_ >= kLargestHead) {
    broken_limit_ = {
        431, fmt::format("the headers are larger than {} KiB; send less", kLargestHead / 1024)};
    return -1;
  }
  if (unread_.empty()) {
    if (const ssize_t count = refill(); count <= 0) {
      return count;
    }
  }
  const std::size_t count = std::min(destination.size(), unread_.size());
  std::ranges::copy(unread_.first(count), destination.begin());
  unread_ = unread_.subspan(count);
  part_bytes_ += count;
  return static_cast<ssize_t>(count);
}

ssize_t ClientSocket::write(std::span<const char> bytes) {
  const Clock::time_point deadline = Clock::now() + options_->timeout;
  while (true) {
    const ssize_t count =
        send(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0 || !is_passing(errno) || !await(POLLOUT, deadline)) {
      return count;
    }
  }
}

}  // namespace cairn
