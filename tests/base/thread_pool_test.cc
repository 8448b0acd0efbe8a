#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <stdexcept>
#include <vector>

namespace cairn {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceAndNoThreadNumberTwiceAtATime) {
  for (const std::size_t threads : {1U, 2U, 5U}) {
    ThreadPool pool(threads);
    std::vector<std::atomic<bool>> busy(threads);
    for (std::size_t tasks = 0; tasks < 300; ++tasks) {
      std::vector<int> runs(tasks);
      pool.for_each(tasks, [&](std::size_t task, std::size_t thread) {
        EXPECT_FALSE(busy.at(thread).exchange(true));
        ++runs[task];
        busy[thread] = false;
      });
      ASSERT_EQ(runs, std::vector<int>(tasks, 1));
    }
  }
}

TEST(ThreadPool, PassesOnAFailureAndKeepsWorking) {
  ThreadPool pool(3);
  const auto fail_late = [](std::size_t task, std::size_t) {
    if (task == 98) {
      throw std::runtime_error("late");
    }
  };
  EXPECT_THROW(pool.for_each(100, fail_late), std::runtime_error);
  std::atomic<int> runs = 0;
  pool.for_each(100, [&](std::size_t, std::size_t) { ++runs; });
  EXPECT_EQ(runs, 100);
}

}  // namespace
}  // namespace cairn
