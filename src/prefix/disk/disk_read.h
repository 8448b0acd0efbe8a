#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "prefix/disk/state_folder.h"
#include "prefix/state_store.h"

namespace cairn {

// One state on its way into memory, shared by the thread that fills it and the one that waits.
class DiskRead {
 public:
  // It leaves alone the pages that `target` shares with `relative`.
  DiskRead(std::string name, std::string salt, SequenceState target, const SequenceState& relative);

  // The waiter's side.
  static std::unique_ptr<PendingState> pending(std::shared_ptr<DiskRead> read);

  const std::string& name() const { return name_; }
  std::size_t length() const { return length_; }

  // The filler calls begin(), and unless that says that the read is abandoned, one of the fills and
  // then end().
  bool begin();
  // Throws what StateFolder does. Returns early if the read is abandoned meanwhile.
  void fill_from(const StateFolder& folder, const std::string& key, const CacheLayout& layout);
  void fill_from(const SequenceState& same);
  // A `shortage` is why it failed, if that was no fault of the state's.
  void end(bool succeeded, std::exception_ptr shortage);

  // The file of the page that fill_from() found damaged, if that is why it threw.
  const std::string& damaged_page() const { return damaged_page_; }
  // The files of all the pages that it set out to read.
  const std::vector<std::string>& page_files() const { return page_files_; }

 private:
  class Pending;
  enum class Phase { kQueued, kFilling, kEnded };

  std::string name_;
  std::string salt_;
  std::size_t length_;
  std::optional<SequenceState> target_;  // The filler's own while it fills.
  std::vector<HeldPage> wanted_;
  std::vector<std::string> page_files_;
  std::string damaged_page_;

  std::mutex mutex_;
  std::condition_variable ended_;
  Phase phase_ = Phase::kQueued;
  std::exception_ptr shortage_;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace cairn
