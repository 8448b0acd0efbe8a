#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "prefix/disk/catalogue.h"
#include "prefix/disk/disk_read.h"
#include "prefix/disk/state_names.h"
#include "prefix/disk/work_queue.h"
#include "prefix/state_store.h"

namespace cairn {

struct DiskOptions {
  std::filesystem::path folder;
  std::size_t quota_bytes = 0;
  // How long all writes together wait for one other holder of the folder's lock.
  std::chrono::milliseconds lock_wait = std::chrono::seconds(60);
};

// States in a folder that several processes may share: a cache, any part of which may be lost.
//
// One thread reads and another writes, so a read never waits for a write or for the folder's lock.
// Whoever changes the folder stamps it before and after. Another's stamp makes find() list the
// states again, and makes the next write survey the folder.
//
// The pool of the states that it is given must outlive it. Destroying it finishes the writes.
class DiskTier final : public StateStore {
 public:
  // `key` is state_key(). A folder that cannot be used is logged, and tried again with each write.
  DiskTier(DiskOptions options, std::string key, CacheLayout layout);

  std::size_t find(const std::string& salt, std::span<const Token> tokens) override;
  std::unique_ptr<PendingState> read(const std::string& salt, std::span<const Token> tokens,
                                     const SequenceState& relative,
                                     const AllocateState& allocate) override;
  void write(const std::string& salt, SequenceState state) override;
  std::size_t pending_writes() const override;
  void wait_for_write() override;
  void hurry_write() override;
  StoreCounters counters() const override;

 private:
  // With mutex_ held.
  void catch_up();
  void list_states();

  // On the reader's thread.
  void fill(DiskRead& read);
  bool fill_unless_damaged(DiskRead& read);
  void reject(const DiskRead& read, const std::string& reason);

  // On the writer's thread.
  void change(const std::function<void(const StateFolder&)>& edit);
  StateFolder::Lock await_lock(const StateFolder& folder);
  void count_files();
  std::string stamp(const StateFolder::Lock& lock);
  void mark_used(const std::string& name) const;
  void tidy();
  void finish_write(const std::string& name, const std::string& salt);
  void store(const StateFolder& folder, const std::string& name, const StateRecord& record);
  void make_room(const StateFolder& folder, const std::string& spared);

  const DiskOptions options_;
  const std::string key_;
  const CacheLayout layout_;
  const std::string own_mark_;  // Starts this tier's stamps.

  mutable std::mutex mutex_;
  std::condition_variable write_ended_;
  StateIndex stored_;
  std::optional<std::string> stamp_listed_;
  std::set<std::string> rejected_;  // Still in the folder, and not to be listed.
  StateIndex queued_;
  std::map<std::string, SequenceState> queued_states_;
  StoreCounters counters_;
  std::atomic<bool> is_hurried_ = false;

  // The writer's own.
  Catalogue catalogue_;
  // Of rejected states. Damage seldom comes alone, so the next write of each does not skip it.
  std::set<std::string> suspect_pages_;
  std::optional<std::string> stamp_surveyed_;
  std::size_t stamps_ = 0;
  std::size_t failures_in_a_row_ = 0;
  std::chrono::steady_clock::time_point locked_out_since_;
  std::optional<std::string> stamp_given_up_at_;

  // Last, so that they stop first. The reader gives the writer tasks.
  WorkQueue writer_;
  WorkQueue reader_;
};

}  // namespace cairn
