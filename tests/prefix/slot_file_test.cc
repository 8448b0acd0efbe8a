#include "prefix/disk/slot_file.h"

#include <gmock/gmock.h>

#include "prefix/disk/state_key.h"
#include "prefix/made_up_states.h"
#include "support/full_disk.h"
#include "support/generated_vocabulary.h"
#include "support/temporary_folder.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string generated_vocabulary() {
  Metadata metadata;
  add_generated_vocabulary(metadata, 383);
  return vocabulary_digest(metadata);
}

class SlotFileTest : public testing::Test {
 protected:
  // What version-1.slot holds.
  SavedSlot sample() {
    SavedSlot slot{"salt", counting_tokens(140), {}};
    const std::span<const Token> tokens = slot.tokens;
    slot.states.push_back({made_up_state(pool_, tokens.first(128)), StateRole::kBoundary});
    slot.states.push_back({made_up_state(pool_, tokens.first(135)), StateRole::kHint});
    return slot;
  }

  std::size_t save(const SavedSlot& slot) { return write_slot_file(open_, "slot", slot, format_); }
  LoadedSlot load() { return read_slot_file(open_, "slot", format_, allocator_of(pool_)); }

  void expect_sample(const LoadedSlot& loaded, std::size_t states) {
    const SavedSlot expected = sample();
    EXPECT_EQ(loaded.slot.salt, expected.salt);
    EXPECT_EQ(loaded.slot.tokens, expected.tokens);
    EXPECT_EQ(loaded.shortfall.empty(), states == expected.states.size());
    ASSERT_EQ(loaded.slot.states.size(), states);
    for (std::size_t index = 0; index < states; ++index) {
      EXPECT_EQ(loaded.slot.states[index].role, expected.states[index].role);
      EXPECT_TRUE(contents_of(pool_.layout(), loaded.slot.states[index].state) ==
                  contents_of(pool_.layout(), expected.states[index].state));
    }
  }

  const TemporaryFolder folder_;
  const Folder open_ = Folder::existing(folder_.path());
  const fs::path path_ = folder_ / "slot";
  PagePool pool_{CacheLayout({{{1, 8}}, {5, 7}})};
  SlotFormat format_{generated_vocabulary(), 383, std::string(32, 'k'), pool_.layout()};
};

TEST_F(SlotFileTest, HoldsSharedPagesOnce) {
  const std::size_t bytes = save(sample());
  EXPECT_EQ(bytes, fs::file_size(path_));
  EXPECT_LT(bytes, 3 * pool_.layout().record_bytes());
  EXPECT_EQ(static_cast<int>(fs::status(path_).permissions()), 0600);
  const LoadedSlot loaded = load();
  expect_sample(loaded, 2);
  EXPECT_EQ(loaded.bytes_read, bytes);
}

// The file is never to be written again: users have others like it.
TEST_F(SlotFileTest, OpensVersionOne) {
  fs::copy_file(CAIRN_VERSION_1_SLOT, path_);
  expect_sample(load(), 2);
  format_.key[0] = 'x';
  expect_sample(load(), 0);
  EXPECT_THAT(load().places, testing::ElementsAre(FieldsAre(128, StateRole::kBoundary),
                                                  FieldsAre(135, StateRole::kHint)));
}

TEST_F(SlotFileTest, RefusesTokensThatTheModelCannotTake) {
  save(sample());
  format_.context = 140;
  EXPECT_THAT([&] { load(); }, ThrowsMessage<Error>(HasSubstr("raise -c")));
  format_.vocabulary_size = 100;
  EXPECT_THAT([&] { load(); }, ThrowsMessage<Error>(HasSubstr("outside the vocabulary")));
  Metadata other;
  add_generated_vocabulary(other, 384);
  format_.vocabulary = vocabulary_digest(other);
  EXPECT_THAT([&] { load(); }, ThrowsMessage<Error>(HasSubstr("another vocabulary")));
}

TEST_F(SlotFileTest, YieldsWhatComesBeforeAnyDamage) {
  const std::size_t size = save(sample());
  const std::string sound = read_whole(path_);
  const std::size_t tokens_end = 48 + 8 + 4 + 8 + 140 * 4 + 32;
  const std::size_t last_start = size - (pool_.layout().record_bytes() + 48 + 32);
  for (std::size_t byte = 0; byte < size; byte += byte < 800 || size - byte < 200 ? 3 : 397) {
    for (const bool truncated : {false, true}) {
      SCOPED_TRACE(byte);
      write_whole(path_, truncated ? sound.substr(0, byte) : sound);
      if (!truncated) {
        flip_bit(path_, byte);
      }
      if (byte < tokens_end) {
        EXPECT_THAT([&] { load(); }, ThrowsMessage<Error>(HasSubstr("damaged")));
      } else {
        expect_sample(load(), byte < last_start ? 0 : 1);
      }
    }
  }
}

TEST_F(SlotFileTest, TakesNoMemoryForStatesThatTheFileIsTooShortToHold) {
  SavedSlot slot{"", counting_tokens(1280), {}};
  slot.states.push_back({made_up_state(pool_, slot.tokens)});
  fs::resize_file(path_, save(slot) / 2);
  PagePool fresh(pool_.layout());
  EXPECT_THAT(read_slot_file(open_, "slot", format_, allocator_of(fresh)).shortfall,
              HasSubstr("ends too early"));
  EXPECT_EQ(fresh.most_used_bytes(), 0);
}

TEST_F(SlotFileTest, KeepsTheStatesThatFitInMemory) {
  save(sample());
  PagePool small(pool_.layout(), pool_.layout().sequence_bytes(128));
  expect_sample(read_slot_file(open_, "slot", format_, allocator_of(small)), 1);
}

TEST_F(SlotFileTest, LeavesTheOldFileWhenTheDiskIsFull) {
  save({"old", {1, 2, 3}, {}});
  const FullDisk full(5000);
  EXPECT_THAT([&] { save(sample()); }, ThrowsMessage<Error>(HasSubstr("free some disk space")));
  EXPECT_EQ(load().slot.salt, "old");
  EXPECT_THAT(open_.names(), testing::ElementsAre("slot"));
}

}  // namespace
}  // namespace cairn
