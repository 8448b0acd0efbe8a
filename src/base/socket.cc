#include "base/socket.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

namespace cairn {
namespace {

Socket::Moved outcome_of(ssize_t count) {
  return {count, count < 0 && (errno == EAGAIN || errno == EINTR)};
}

}  // namespace

Socket::Readiness Socket::wait(Direction direction, std::chrono::milliseconds longest) const {
  const short event = direction == Direction::kIn ? short{POLLIN} : short{POLLOUT};
  pollfd watched = {.fd = number(), .events = event, .revents = 0};
  const int ready = poll(&watched, 1, static_cast<int>(longest.count()));
  if (ready > 0) {
    return Readiness::kReady;
  }
  return ready == 0 || outcome_of(ready).may_retry ? Readiness::kNotYet : Readiness::kFailed;
}

Socket::Moved Socket::receive(std::span<char> destination) const {
  return outcome_of(recv(number(), destination.data(), destination.size(), MSG_DONTWAIT));
}

Socket::Moved Socket::send(std::span<const char> bytes) const {
  return outcome_of(::send(number(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
}

void Socket::finish_sending() const {
  shutdown(number(), SHUT_WR);
}

void allow_rebinding(int socket) {
  const int on = 1;
  setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
}

}  // namespace cairn
