#include "server/model_pool.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <random>
#include <thread>

#include "base/error.h"

namespace cairn {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Lease = ModelPool::Lease;
using enum ModelStatus::Value;

bool stays() {
  return false;
}

bool eventually(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!holds() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return holds();
}

// Its models only note when they are loaded and destroyed.
class ModelPoolTest : public testing::Test {
 protected:
  void open(PoolLimits limits, const std::map<std::string, std::size_t>& least_bytes) {
    std::vector<ModelEntry> entries;
    entries.reserve(least_bytes.size());
    for (const auto& [name, least] : least_bytes) {
      entries.push_back({.name = name, .stop_timeout = stop_timeout, .prepare = [=, this] {
                           return PreparedModel{least,
                                                std::bind_front(&ModelPoolTest::load, this, name)};
                         }});
    }
    pool.emplace(limits).list(std::move(entries));
  }

  ModelRoutes load(const std::string& name, std::size_t bytes) {
    if (name == "slow") {
      EXPECT_TRUE(eventually([&] { return slow_may_end.load(); }));
    }
    if (name == "broken" && is_broken) {
      fail(ErrorCode::kBadModel, "it is damaged");
    }
    const std::scoped_lock lock(mutex);
    events.push_back("+" + name);
    ++resident_models;
    resident_bytes += bytes;
    EXPECT_LE(resident_models, pool->limits().models);
    EXPECT_LE(resident_bytes, pool->limits().bytes);
    return {new std::vector<Route>{{"GET", name, {}}}, [=, this](const std::vector<Route>* routes) {
              delete routes;
              const std::scoped_lock held(mutex);
              events.push_back("-" + name);
              --resident_models;
              resident_bytes -= bytes;
            }};
  }

  Lease use(const std::string& name) { return pool->acquire(name, {}, stays); }
  std::future<Lease> use_later(const std::string& name) {
    return std::async(std::launch::async, [=, this] { return use(name); });
  }

  ModelStatus status(const std::string& name) const {
    const std::vector<ModelStatus> all = pool->statuses();
    return *std::ranges::find_if(all, [&](const auto& each) { return each.entry.name == name; });
  }

  // A client with no patience gets a lease only if it need not wait.
  bool admits_work(const std::string& name) {
    try {
      pool->acquire(name, {}, [] { return true; });
      return true;
    } catch (const std::runtime_error&) {
      return false;
    }
  }

  std::vector<std::string> history() {
    const std::scoped_lock lock(mutex);
    return events;
  }

  std::chrono::seconds stop_timeout{1000};
  std::atomic<bool> slow_may_end = false;
  std::atomic<bool> is_broken = true;
  std::mutex mutex;
  std::vector<std::string> events;
  std::size_t resident_models = 0;
  std::size_t resident_bytes = 0;
  std::optional<ModelPool> pool;
};

TEST_F(ModelPoolTest, LoadsAModelOnceForAllWhoWaitWhileOthersAreServed) {
  open({2, 100}, {{"a", 1}, {"slow", 1}});
  std::array waiters = {use_later("slow"), use_later("slow"), use_later("slow")};
  EXPECT_TRUE(eventually([&] { return status("slow").requests == 3; }));
  EXPECT_EQ(use("a").routes().at(0).path, "a");
  EXPECT_EQ(status("slow").value, kLoading);
  slow_may_end = true;
  for (auto& waiter : waiters) {
    EXPECT_EQ(waiter.get().routes().at(0).path, "slow");
  }
  EXPECT_THAT(history(), ElementsAre("+a", "+slow"));
}

TEST_F(ModelPoolTest, UnloadsTheLeastRecentlyUsedAndALookIsNoUse) {
  open({2, 100}, {{"a", 1}, {"b", 1}, {"c", 1}});
  for (const char* name : {"a", "b", "a"}) {
    use(name);
  }
  pool->acquire("b", {.is_work = false}, stays);
  use("c");
  EXPECT_THAT(history(), ElementsAre("+a", "+b", "-b", "+c"));
}

TEST_F(ModelPoolTest, UnloadsAnIdleModelRatherThanAnOlderBusyOne) {
  open({2, 100}, {{"a", 1}, {"b", 1}, {"c", 1}});
  std::optional<Lease> busy = use("a");
  use("b");
  [[maybe_unused]] const std::future<Lease> waiter = use_later("c");
  EXPECT_TRUE(eventually([&] { return status("c").value == kLoaded; }));
  busy.reset();
  EXPECT_THAT(history(), ElementsAre("+a", "+b", "-b", "+c"));
}

TEST_F(ModelPoolTest, NewWorkForABusyModelWaitsBehindANewcomer) {
  open({1, 100}, {{"a", 1}, {"b", 1}});
  std::optional<Lease> busy = use("a");
  std::future<Lease> newcomer = use_later("b");
  EXPECT_TRUE(eventually([&] { return !admits_work("a"); }));
  EXPECT_EQ(pool->acquire("a", {.is_work = false}, stays).routes().at(0).path, "a");
  std::future<Lease> later = use_later("a");
  EXPECT_THAT(history(), ElementsAre("+a"));
  busy.reset();
  newcomer.get();
  later.get();
  EXPECT_THAT(history(), ElementsAre("+a", "-a", "+b", "-b", "+a"));
}

TEST_F(ModelPoolTest, TheModelThatYieldsStaysTheSameWhileItsRequestsEnd) {
  open({2, 100}, {{"a", 1}, {"b", 1}, {"c", 1}});
  std::map<std::string, std::list<Lease>> busy;
  for (const char* name : {"a", "a", "b", "b"}) {
    busy[name].push_back(use(name));
  }
  [[maybe_unused]] const std::future<Lease> newcomer = use_later("c");
  EXPECT_TRUE(eventually([&] { return !admits_work("a") || !admits_work("b"); }));
  const std::string yielding = admits_work("a") ? "b" : "a";
  busy[yielding].pop_back();  // That makes it the most recently used.
  std::this_thread::sleep_for(std::chrono::milliseconds(50));  // The pool may choose again.
  EXPECT_FALSE(admits_work(yielding));
  busy.clear();
}

TEST_F(ModelPoolTest, AWaiterThatLeavesCostsNothing) {
  open({1, 100}, {{"a", 1}, {"b", 1}});
  const Lease busy = use("a");
  std::atomic<bool> has_left = false;
  auto waiter = std::async(std::launch::async,
                           [&] { pool->acquire("b", {}, [&] { return has_left.load(); }); });
  EXPECT_TRUE(eventually([&] { return !admits_work("a"); }));
  has_left = true;
  EXPECT_THROW(waiter.get(), std::runtime_error);
  EXPECT_TRUE(eventually([&] { return status("b").value == kUnloaded && admits_work("a"); }));
  EXPECT_THAT(history(), ElementsAre("+a"));
}

TEST_F(ModelPoolTest, AFailedLoadFreesItsRoomAndCanBeTriedAgain) {
  open({1, 100}, {{"a", 100}, {"broken", 100}});
  EXPECT_THAT([&] { use("broken"); },
              ThrowsMessage<std::runtime_error>(HasSubstr("failed to load: it is damaged")));
  EXPECT_EQ(status("broken").failure, "it is damaged");
  use("a");
  is_broken = false;
  use("broken");
  EXPECT_EQ(status("broken").failure, std::nullopt);
}

TEST_F(ModelPoolTest, GivesAnEqualShareOrTheLeastNeedOrWhatIsFree) {
  open({4, 100}, {{"large", 60}, {"small", 5}, {"tiny", 5}, {"whole", 100}});
  for (const char* name : {"small", "large", "tiny"}) {
    use(name);
  }
  EXPECT_EQ(status("small").bytes, 25);
  EXPECT_EQ(status("large").bytes, 60);
  EXPECT_EQ(status("tiny").bytes, 15);
  use("whole");
  EXPECT_EQ(status("whole").bytes, 100);
  EXPECT_EQ(status("tiny").value, kUnloaded);
}

TEST_F(ModelPoolTest, UnloadingWaitsForRequestsWithinTheStopTimeout) {
  open({1, 100}, {{"a", 1}});
  std::optional<Lease> busy = use("a");
  const auto is_cut_off = busy->is_cut_off();
  EXPECT_TRUE(pool->unload("a"));
  EXPECT_FALSE(admits_work("a"));
  EXPECT_THAT(history(), ElementsAre("+a"));
  busy.reset();
  EXPECT_TRUE(eventually([&] { return status("a").value == kUnloaded; }));
  EXPECT_FALSE(is_cut_off());
}

TEST_F(ModelPoolTest, StaysWithinItsLimitsAndServesEveryoneUnderRandomUse) {
  open({3, 100}, {{"0", 10}, {"1", 30}, {"2", 50}, {"3", 70}, {"4", 100}});
  std::vector<std::jthread> clients;
  clients.reserve(6);
  for (unsigned seed = 0; seed < 6; ++seed) {
    clients.emplace_back([this, seed] {
      std::mt19937 random(seed);
      for (int turn = 0; turn < 40; ++turn) {
        const std::string name = std::to_string(random() % 5);
        const Lease lease = use(name);
        std::this_thread::yield();
        EXPECT_EQ(lease.routes().at(0).path, name);
      }
    });
  }
}

}  // namespace
}  // namespace cairn
