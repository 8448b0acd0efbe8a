#include "base/signals.h"

#include <semaphore.h>

#include <atomic>

namespace cairn {
namespace {

// A handler can reach only a global, and posting is among the few things that it may do.
sem_t arrivals;
std::atomic<int> last_signal;

void note_arrival(int signal) {
  last_signal = signal;
  sem_post(&arrivals);
}

}  // namespace

StopSignal::StopSignal(std::initializer_list<Signal> signals) {
  sem_init(&arrivals, 0, 0);
  struct sigaction action = {};
  action.sa_handler = note_arrival;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const Signal signal : signals) {
    struct sigaction previous = {};
    sigaction(static_cast<int>(signal), &action, &previous);
    replaced_.emplace_back(static_cast<int>(signal), previous);
  }
}

StopSignal::~StopSignal() {
  for (const auto& [signal, previous] : replaced_) {
    sigaction(signal, &previous, nullptr);
  }
  sem_destroy(&arrivals);
}

void StopSignal::tolerate(Signal signal) {
  struct sigaction action = {};
  action.sa_handler = note_arrival;
  action.sa_flags = SA_RESTART;
  sigaction(static_cast<int>(signal), &action, nullptr);
}

bool StopSignal::take() {
  return sem_trywait(&arrivals) == 0;
}

Signal StopSignal::wait() {
  while (sem_wait(&arrivals) != 0) {
  }
  return static_cast<Signal>(last_signal.load());
}

void survive_file_size_limit() {
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace cairn
