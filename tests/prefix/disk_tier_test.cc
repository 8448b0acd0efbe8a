#include "prefix/disk/disk_tier.h"

#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include <thread>

#include "prefix/made_up_states.h"
#include "support/full_disk.h"
#include "support/temporary_folder.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

class DiskTierTest : public testing::Test {
 protected:
  DiskTierTest() { spdlog::set_level(spdlog::level::err); }

  std::unique_ptr<DiskTier> open(std::size_t quota = 100 * kMiB, char key = 'a') {
    return std::make_unique<DiskTier>(DiskOptions{cache_, quota}, std::string(32, key),
                                      pool_.layout());
  }

  void store(DiskTier& tier, std::span<const Token> tokens, const std::string& salt = "") {
    tier.write(salt, made_up_state(pool_, tokens));
    tier.flush();
  }

  // A state that does come back must be right.
  bool loads(DiskTier& tier, std::span<const Token> tokens, const SequenceState& relative = {}) {
    if (tier.find("", tokens) != tokens.size()) {
      return false;
    }
    const auto read = tier.read("", tokens, relative, allocator_of(pool_));
    EXPECT_TRUE(read->wait(std::chrono::minutes(1)));
    const std::optional<SequenceState> state = read->take();
    EXPECT_TRUE(!state || contents_of(pool_.layout(), *state) ==
                              contents_of(pool_.layout(), made_up_state(pool_, tokens)));
    return state.has_value();
  }

  std::vector<fs::path> files(std::string_view extension) const {
    std::vector<fs::path> found;
    for (const auto& entry : fs::recursive_directory_iterator(cache_)) {
      if (entry.path().extension() == extension) {
        found.push_back(entry.path());
      }
    }
    std::ranges::sort(found);
    return found;
  }

  std::size_t bytes_on_disk() const {
    std::size_t bytes = 0;
    for (const char* extension : {".page", ".state"}) {
      for (const fs::path& file : files(extension)) {
        bytes += fs::file_size(file);
      }
    }
    return bytes;
  }

  std::span<const Token> prefix(std::size_t length) const {
    return std::span(tokens_).first(length);
  }

  const TemporaryFolder folder_;
  const fs::path cache_ = folder_ / "cache";
  const fs::path root_ = cache_ / "states-v1";
  PagePool pool_{CacheLayout({{{1, 32}}, {5, 7}})};
  const std::vector<Token> tokens_ = counting_tokens(700);
};

TEST_F(DiskTierTest, FindsTheLongestPrefixAfterARestart) {
  for (const std::size_t length : {5U, 128U, 300U, 310U}) {
    store(*open(), prefix(length));
  }
  const auto tier = open();
  for (const auto& [given, found] : std::map<std::size_t, std::size_t>{
           {0, 0}, {4, 0}, {127, 5}, {128, 128}, {299, 128}, {309, 300}, {700, 310}}) {
    EXPECT_EQ(tier->find("", prefix(given)), found);
    EXPECT_TRUE(found == 0 || loads(*tier, prefix(found)));
  }
  std::vector<Token> edited = tokens_;
  edited[305] += 1;
  EXPECT_EQ(tier->find("", edited), 300);
  edited[100] += 1;
  EXPECT_EQ(tier->find("", edited), 5);
}

TEST_F(DiskTierTest, MissesUnderAnotherSaltOrKey) {
  store(*open(), tokens_, "alice");
  EXPECT_EQ(open()->find("alice", tokens_), 700);
  EXPECT_EQ(open()->find("bob", tokens_), 0);
  EXPECT_EQ(open(kMiB, 'b')->find("alice", tokens_), 0);
}

TEST_F(DiskTierTest, WritesEachPageOnce) {
  const auto tier = open();
  store(*tier, prefix(300));
  const fs::path page = files(".page").at(0);
  const auto long_ago = fs::last_write_time(page) - std::chrono::hours(1);
  fs::last_write_time(page, long_ago);
  store(*tier, prefix(400));
  store(*tier, prefix(400));
  EXPECT_EQ(files(".page").size(), 3);
  EXPECT_TRUE(fs::last_write_time(page) == long_ago);
  EXPECT_EQ(tier->counters().writes, 2);
  EXPECT_EQ(tier->counters().bytes, bytes_on_disk());
  EXPECT_EQ(pool_.used_bytes(), 0);
}

TEST_F(DiskTierTest, DoesNotReadWhatARelativeHolds) {
  const auto tier = open();
  store(*tier, prefix(300));
  for (const fs::path& page : files(".page")) {
    fs::remove(page);
  }
  EXPECT_TRUE(loads(*tier, prefix(300), made_up_state(pool_, prefix(260))));
  EXPECT_FALSE(loads(*tier, prefix(300), made_up_state(pool_, prefix(250))));
}

TEST_F(DiskTierTest, EvictsTheLeastRecentlyUsedOfAnyKey) {
  const auto conversation = [](Token step) { return counting_tokens(300, step); };
  store(*open(kMiB, 'b'), conversation(1));
  const std::size_t quota = 3 * bytes_on_disk();
  const auto tier = open(quota);
  for (const Token step : {2, 3, 4}) {
    store(*tier, conversation(step));
  }
  EXPECT_EQ(open(quota, 'b')->find("", conversation(1)), 0);
  EXPECT_TRUE(loads(*tier, conversation(2)));
  store(*tier, conversation(3));
  store(*tier, conversation(5));
  for (const Token step : {2, 3, 4, 5}) {
    EXPECT_EQ(tier->find("", conversation(step)), step == 4 ? 0 : 300);
  }
  EXPECT_EQ(bytes_on_disk(), quota);
  EXPECT_EQ(tier->counters().evictions, 2);

  store(*tier, counting_tokens(3000));
  EXPECT_EQ(tier->counters().write_failures, 1);
  EXPECT_EQ(bytes_on_disk(), quota);
  open(quota / 3);
  EXPECT_EQ(bytes_on_disk(), quota / 3);
}

TEST_F(DiskTierTest, KeepsThePagesThatAnEvictedStateShared) {
  store(*open(), prefix(300));
  const auto tier = open(bytes_on_disk() + 100);
  store(*tier, prefix(301));
  EXPECT_EQ(tier->find("", prefix(300)), 0);
  EXPECT_TRUE(loads(*tier, prefix(301)));
}

TEST_F(DiskTierTest, RejectsDamageAnywhereAndHeals) {
  const auto tier = open();
  store(*tier, prefix(130));
  std::size_t cases = 0;
  for (const fs::path& file : {files(".page").at(0), files(".state").at(0)}) {
    const std::size_t size = fs::file_size(file);
    for (std::size_t byte = 0; byte < size; byte += byte < 200 || size - byte < 900 ? 7 : 401) {
      if (++cases % 4 == 0) {
        fs::resize_file(file, byte);
      } else {
        flip_bit(file, byte);
      }
      ASSERT_FALSE(loads(*tier, prefix(130))) << file << " at " << byte;
      ASSERT_EQ(tier->find("", prefix(130)), 0);
      store(*tier, prefix(130));
      ASSERT_TRUE(loads(*tier, prefix(130))) << file << " at " << byte;
    }
  }
  EXPECT_EQ(tier->counters().rejections, cases);
}

TEST_F(DiskTierTest, MendsEveryStateThatSharesDamagedPages) {
  const auto tier = open();
  store(*tier, prefix(430));
  store(*tier, prefix(440));
  for (const fs::path& page : files(".page")) {
    flip_bit(page, 1000);
  }
  EXPECT_FALSE(loads(*tier, prefix(440)));
  store(*tier, prefix(450));
  EXPECT_TRUE(loads(*tier, prefix(430)));
  EXPECT_TRUE(loads(*tier, prefix(450)));
}

TEST_F(DiskTierTest, RejectsASoundFileUnderAnothersName) {
  for (const char* extension : {".state", ".page"}) {
    fs::remove_all(cache_);
    const auto tier = open();
    store(*tier, counting_tokens(130, 1));
    store(*tier, counting_tokens(130, 2));
    const std::vector<fs::path> pair = files(extension);
    const std::string first = read_whole(pair.at(0));
    write_whole(pair.at(0), read_whole(pair.at(1)));
    write_whole(pair.at(1), first);
    EXPECT_FALSE(loads(*tier, counting_tokens(130, 1)));
  }
}

TEST_F(DiskTierTest, SurvivesAFullDiskAndLeavesNothingHalfWritten) {
  const auto tier = open();
  store(*tier, prefix(130));
  const std::size_t before = bytes_on_disk();
  // The first limit stops a page, and the second only the state's own file.
  for (const std::size_t limit : {std::size_t{1000}, fs::file_size(files(".page").at(0))}) {
    const FullDisk full(limit);
    store(*tier, tokens_);
    EXPECT_EQ(bytes_on_disk(), before);
    EXPECT_EQ(tier->find("", tokens_), 130);
  }
  EXPECT_EQ(tier->counters().write_failures, 2);
  store(*tier, tokens_);
  EXPECT_TRUE(loads(*tier, tokens_));
}

TEST_F(DiskTierTest, WorksAgainOnceItsFolderDoes) {
  write_whole(cache_, "in the way");
  const auto tier = open();
  store(*tier, tokens_);
  EXPECT_EQ(tier->counters().write_failures, 1);
  EXPECT_EQ(tier->find("", tokens_), 0);
  for (int wipe = 0; wipe < 2; ++wipe) {
    fs::remove_all(cache_);
    store(*tier, tokens_);
    EXPECT_TRUE(loads(*tier, tokens_));
    EXPECT_EQ(tier->counters().bytes, bytes_on_disk());
  }
}

TEST_F(DiskTierTest, ClearsItsOwnLitterAndNothingElse) {
  store(*open(), prefix(130));
  const fs::path orphan = root_ / "pages" / (std::string(64, '0') + ".page");
  const fs::path unfinished = root_ / "states" / ".cairn-1-2.tmp";
  const std::vector foreign = {cache_ / "a.page", root_ / "pages" / "notes.page",
                               root_ / "states" / "notes.state"};
  for (const fs::path& path : {orphan, unfinished, foreign[0], foreign[1], foreign[2]}) {
    write_whole(path, "text");
  }
  open();
  EXPECT_FALSE(fs::exists(orphan));
  EXPECT_FALSE(fs::exists(unfinished));
  EXPECT_TRUE(loads(*open(), prefix(130)));
  open(1);
  EXPECT_EQ(bytes_on_disk(), 4 * foreign.size());
}

TEST_F(DiskTierTest, FollowsNoLinks) {
  store(*open(), prefix(130));
  const fs::path page = files(".page").at(0);
  fs::rename(page, folder_ / "outside");
  fs::create_symlink(folder_ / "outside", page);
  EXPECT_FALSE(loads(*open(), prefix(130)));
  write_whole(folder_ / "outside", "text");
  store(*open(), prefix(130));
  EXPECT_TRUE(loads(*open(), prefix(130)));
  EXPECT_EQ(read_whole(folder_ / "outside"), "text");

  fs::remove_all(root_ / "pages");
  fs::create_directory(folder_ / "elsewhere");
  fs::create_directory_symlink(folder_ / "elsewhere", root_ / "pages");
  store(*open(), tokens_);
  EXPECT_TRUE(fs::is_empty(folder_ / "elsewhere"));
}

TEST_F(DiskTierTest, KeepsItsFilesPrivate) {
  fs::create_directories(root_);
  store(*open(), tokens_);
  for (const auto& entry : fs::recursive_directory_iterator(cache_)) {
    EXPECT_EQ(static_cast<int>(entry.status().permissions()), entry.is_directory() ? 0700 : 0600);
  }
}

TEST_F(DiskTierTest, ReadsWhileWritesWaitForTheLock) {
  const auto tier = open();
  store(*tier, prefix(130));
  const StateFolder folder(cache_);
  const StateFolder::Lock another_process(folder);
  tier->write("", made_up_state(pool_, tokens_));
  EXPECT_TRUE(loads(*tier, prefix(130)));
  EXPECT_TRUE(loads(*tier, tokens_));
  EXPECT_EQ(tier->pending_writes(), 1);
}

TEST_F(DiskTierTest, LetsGoOfAnAbandonedRead) {
  const auto tier = open();
  store(*tier, tokens_);
  for (int count = 0; count < 20; ++count) {
    tier->read("", tokens_, {}, allocator_of(pool_));
  }
  EXPECT_TRUE(loads(*tier, tokens_));
  EXPECT_EQ(pool_.used_bytes(), 0);
}

TEST_F(DiskTierTest, SharesAFolderAndItsQuota) {
  const std::size_t quota = 400'000;
  const auto first = open(quota);
  const auto second = open(quota);
  EXPECT_EQ(second->find("", tokens_), 0);
  store(*first, tokens_);
  EXPECT_TRUE(loads(*second, tokens_));

  const auto churn = [&](DiskTier& tier, std::size_t offset) {
    for (std::size_t turn = 0; turn < 60; ++turn) {
      const auto tokens = counting_tokens(100 + (turn * 37 + offset) % 500, Token(1 + turn % 7));
      store(tier, tokens);
      loads(tier, tokens);
    }
  };
  std::thread other([&] { churn(*second, 37); });
  churn(*first, 0);
  other.join();
  EXPECT_EQ(first->counters().write_failures + second->counters().write_failures, 0);
  EXPECT_GT(first->counters().evictions + second->counters().evictions, 0);
  store(*first, counting_tokens(650, 9));
  EXPECT_TRUE(loads(*second, counting_tokens(650, 9)));
  EXPECT_EQ(first->counters().bytes, bytes_on_disk());
  EXPECT_LE(bytes_on_disk(), quota);
}

}  // namespace
}  // namespace cairn
