// Preloaded into llama.cpp's tools, which exit without waiting for the thread that prints their
// results. It holds the process until standard input closes, or for ten seconds.

#include <poll.h>
#include <unistd.h>

namespace {

[[gnu::destructor]] void linger() {
  pollfd input = {STDIN_FILENO, POLLIN, 0};
  poll(&input, 1, 10'000);
}

}  // namespace
