#include "prefix/disk/work_queue.h"

#include <spdlog/spdlog.h>

#include <exception>
#include <utility>

namespace cairn {

WorkQueue::~WorkQueue() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

void WorkQueue::add(Task task) {
  const std::scoped_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  woken_.notify_one();
}

void WorkQueue::add_urgent(Task task) {
  const std::scoped_lock lock(mutex_);
  tasks_.push_front(std::move(task));
  woken_.notify_one();
}

void WorkQueue::serve() {
  while (true) {
    std::unique_lock lock(mutex_);
    woken_.wait(lock, [&] { return stopping_ || !tasks_.empty(); });
    if (tasks_.empty()) {
      return;
    }
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    try {
      task();
    } catch (const std::exception& error) {
      spdlog::warn("the disk cache left a task undone: {}", error.what());
    }
  }
}

}  // namespace cairn
