#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace cairn {

// A thread that runs tasks one by one. What one throws is logged. Any thread may add one.
class WorkQueue {
 public:
  using Task = std::function<void()>;

  WorkQueue() : thread_([this] { serve(); }) {}
  // Runs the tasks that remain.
  ~WorkQueue();

  void add(Task task);
  // Ahead of all that are waiting.
  void add_urgent(Task task);

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable woken_;
  std::deque<Task> tasks_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace cairn
