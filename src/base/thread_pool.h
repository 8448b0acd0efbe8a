#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

namespace cairn {

// Runs loops on a fixed set of threads, the caller among them. One thread at a time may call it.
//
// A decode step is hundreds of loops of a few microseconds each, so idle workers spin briefly
// before they sleep. Each thread starts on its own contiguous share, which keeps its reads
// sequential, and then helps the others.
class ThreadPool {
 public:
  explicit ThreadPool(std::size_t threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  std::size_t size() const { return shares_.size(); }

  // Calls body(task, thread) for every task below `tasks`, with thread < size(). If calls throw,
  // one of the exceptions is rethrown once all calls have ended.
  template <class Body>
  void for_each(std::size_t tasks, const Body& body) {
    run(tasks, &body, [](const void* erased, std::size_t task, std::size_t thread) {
      (*static_cast<const Body*>(erased))(task, thread);
    });
  }

 private:
  using Invoke = void (*)(const void* body, std::size_t task, std::size_t thread);

  struct alignas(64) Share {
    std::atomic<std::size_t> next = 0;
    std::size_t end = 0;
    std::exception_ptr failure;
  };

  void run(std::size_t tasks, const void* body, Invoke invoke);
  void drain(std::size_t thread);
  void serve(std::size_t thread);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  alignas(64) std::atomic<std::uint32_t> epoch_ = 0;  // Odd while a loop is open to workers.
  const void* body_ = nullptr;
  Invoke invoke_ = nullptr;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<std::uint32_t> helpers_ = 0;  // Workers inside the open loop.
};

}  // namespace cairn
