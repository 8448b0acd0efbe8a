// The disk tier alone, so that every call of its two threads can be made to fail.

#include <gtest/gtest.h>

#include <future>

#include "faults/fault.h"
#include "prefix/disk/disk_tier.h"
#include "prefix/made_up_states.h"
#include "prefix/state_tiers.h"
#include "support/temporary_folder.h"

namespace cairn {
namespace {

class DiskFaults : public testing::Test {
 protected:
  std::unique_ptr<DiskTier> open(const DiskOptions& options) {
    return std::make_unique<DiskTier>(options, std::string(kChecksumBytes, 'k'), pool.layout());
  }

  // A state that does come back must be right.
  bool loads(DiskTier& tier, const SequenceState& state, const Fault& fault) {
    const AllocateState allocate = allocator_of(pool);
    std::optional<SequenceState> found;
    fault.throws([&] {
      if (tier.find("", state.tokens()) == state.length()) {
        const auto read = tier.read("", state.tokens(), {}, allocate);
        found = read->wait(std::chrono::minutes(10)) ? read->take() : std::nullopt;
      }
    });
    EXPECT_TRUE(!found || contents_of(pool.layout(), *found) == contents_of(pool.layout(), state));
    return found.has_value();
  }

  static void store(DiskTier& tier, const SequenceState& state, const Fault& fault) {
    fault.throws([&] { tier.write("", state); });
    tier.flush();
  }

  static std::size_t bytes_in(const std::filesystem::path& cache) {
    std::size_t bytes = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(cache)) {
      bytes += entry.is_regular_file() && entry.path().filename() != "lock" ? entry.file_size() : 0;
    }
    return bytes;
  }

  void live(const Fault& fault) {
    const TemporaryFolder folder;
    const std::size_t used = pool.used_bytes();
    // It holds two states.
    const DiskOptions options = {folder.path(), 5 * states[0].bytes() / 2};
    std::unique_ptr<DiskTier> tier = open(options);
    store(*tier, states[0], fault);
    const bool was_stored = tier->counters().writes == 1;
    tier = open(options);
    // Behind the survey, so that the threads' calls come in one order.
    store(*tier, states[1], fault);
    loads(*tier, states[0], fault);
    fault.end_if_struck();
    if (was_stored && fault.call() != Call::kRead && fault.call() != Call::kShortRead) {
      EXPECT_TRUE(std::filesystem::exists(folder / "states-v1/states" / name_of_state(states[0])));
    }
    store(*tier, states[2], fault);
    fault.end();

    for (const SequenceState& state : states) {
      store(*tier, state, fault);
      EXPECT_TRUE(loads(*tier, state, fault));
    }
    const StoreCounters counters = tier->counters();
    tier.reset();
    EXPECT_EQ(counters.entries, 2);
    EXPECT_EQ(counters.bytes, bytes_in(folder.path()));
    EXPECT_EQ(pool.used_bytes(), used);
  }

  static std::string name_of_state(const SequenceState& state) {
    return StateNames(std::string(kChecksumBytes, 'k'), "", state.tokens()).state(state.length());
  }

  PagePool pool{CacheLayout({{{1, 8}}, {5}})};
  const std::vector<SequenceState> states = {made_up_state(pool, counting_tokens(130, 1)),
                                             made_up_state(pool, counting_tokens(130, 2)),
                                             made_up_state(pool, counting_tokens(130, 3))};
};

TEST_F(DiskFaults, CostOnlyTheStateThatTheyStrike) {
  for (const Call call : {Call::kOpen, Call::kLock, Call::kWrite, Call::kRename, Call::kRead,
                          Call::kShortRead, Call::kReadAt}) {
    try_each_fault(call, [&](const Fault& fault) { live(fault); });
  }
}

TEST_F(DiskFaults, OfTheHeapEndNoThread) {
  try_each_fault(Call::kHeap, [&](const Fault& fault) { live(fault); });
}

class HeldLock : public DiskFaults {
 protected:
  const TemporaryFolder folder;
  const StateFolder files{folder.path()};
  std::optional<StateFolder::Lock> another_process{std::in_place, files};
};

TEST_F(HeldLock, CostsAFullPoolItsWriteAndNotItsTime) {
  PagePool full(pool.layout(), states[0].bytes());
  StateTiers tiers(full, {.bytes = 0}, kPageTokens,
                   open({folder.path(), kMiB, std::chrono::minutes(2)}));
  tiers.save("", made_up_state(full, states[0].tokens()), StateRole::kOrdinary);
  auto room = std::async(std::launch::async,
                         [&] { return tiers.allocate(states[1].tokens(), {}).length(); });
  EXPECT_EQ(room.wait_for(std::chrono::minutes(1)), std::future_status::ready);
  another_process.reset();
  EXPECT_EQ(room.get(), states[1].length());
  EXPECT_EQ(tiers.store()->counters().write_failures, 1);
}

TEST_F(HeldLock, IsAwaitedOnceAndNotByEachWrite) {
  const auto tier = open({folder.path(), kMiB, std::chrono::milliseconds(50)});
  store(*tier, states[0], Fault(Call::kLock));
  const Fault attempts(Call::kLock);
  store(*tier, states[1], attempts);
  store(*tier, states[2], attempts);
  EXPECT_EQ(attempts.calls(), 2);
  EXPECT_EQ(tier->counters().write_failures, 3);

  another_process.reset();
  store(*tier, states[0], attempts);
  EXPECT_EQ(tier->counters().writes, 1);
}

TEST_F(HeldLock, IsOutwaitedByAFlush) {
  const auto tier = open({folder.path(), kMiB});
  const auto release = std::async(std::launch::async, [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(400));
    another_process.reset();
  });
  store(*tier, states[0], Fault(Call::kLock));
  release.wait();
  EXPECT_EQ(tier->counters().writes, 1);
}

}  // namespace
}  // namespace cairn
