#include "base/thread_pool.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

constexpr int kSpinsBeforeYield = 1 << 10;
// About a millisecond: long enough to bridge sampling between two decode steps.
constexpr int kSpinsBeforeSleep = 1 << 12;

void relax(int spins) {
  if (spins > kSpinsBeforeYield) {
    std::this_thread::yield();
    return;
  }
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

ThreadPool::ThreadPool(std::size_t threads) : shares_(std::max<std::size_t>(threads, 1)) {
  try {
    for (std::size_t thread = 1; thread < size(); ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::exception& error) {
    stop();
    fail(ErrorCode::kInvalidArgument, "cannot start {} threads ({}); ask for fewer with -t",
         threads, error.what());
  }
}

ThreadPool::~ThreadPool() {
  stop();
}

void ThreadPool::stop() {
  stopping_ = true;
  epoch_ += 2;
  epoch_.notify_all();
  for (std::thread& worker : workers_) {
    worker.join();
  }
}

void ThreadPool::run(std::size_t tasks, const void* body, Invoke invoke) {
  if (tasks <= 1 || size() == 1) {
    for (std::size_t task = 0; task < tasks; ++task) {
      invoke(body, task, 0);
    }
    return;
  }
  for (std::size_t thread = 0; thread < size(); ++thread) {
    shares_[thread].next.store(tasks * thread / size(), std::memory_order_relaxed);
    shares_[thread].end = tasks * (thread + 1) / size();
  }
  body_ = body;
  invoke_ = invoke;
  ++epoch_;
  epoch_.notify_all();
  drain(0);
  // Wait only for workers that joined in: one that the system has descheduled delays nothing.
  ++epoch_;
  for (int spins = 0; helpers_ != 0; spins = std::min(spins + 1, kSpinsBeforeSleep)) {
    relax(spins);
  }
  std::exception_ptr failure;
  for (Share& share : shares_) {
    if (share.failure) {
      failure = std::exchange(share.failure, nullptr);
    }
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

void ThreadPool::drain(std::size_t thread) {
  try {
    for (std::size_t turn = 0; turn < size(); ++turn) {
      Share& share = shares_[(thread + turn) % size()];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const std::size_t task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task < share.end) {
          invoke_(body_, task, thread);
        }
      }
    }
  } catch (...) {
    shares_[thread].failure = std::current_exception();
  }
}

void ThreadPool::serve(std::size_t thread) {
  std::uint32_t seen = 0;
  int spins = 0;
  while (!stopping_) {
    const std::uint32_t epoch = epoch_;
    if (epoch == seen) {
      if (spins < kSpinsBeforeSleep) {
        relax(++spins);
      } else {
        epoch_.wait(seen);
      }
      continue;
    }
    seen = epoch;
    spins = 0;
    if (epoch % 2 == 1) {
      // Announce first, then check that the loop is still open; the caller does the reverse.
      ++helpers_;
      if (epoch_ == epoch) {
        drain(thread);
      }
      --helpers_;
    }
  }
}

}  // namespace cairn
