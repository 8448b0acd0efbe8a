#include "prefix/disk/disk_tier.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>
#include <random>
#include <utility>
#include <vector>

#include "base/error.h"

namespace cairn {
namespace {

// Every request stands still while one waits for a write's memory.
constexpr std::chrono::milliseconds kHurriedLockWait{250};

// Half a stamp. A count is the other half.
std::string random_mark() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace

DiskTier::DiskTier(DiskOptions options, std::string key, CacheLayout layout)
    : options_(std::move(options)),
      key_(std::move(key)),
      layout_(std::move(layout)),
      own_mark_(random_mark()) {
  counters_.capacity_bytes = options_.quota_bytes;
  writer_.add([this] {
    try {
      tidy();
    } catch (const Error& error) {
      spdlog::warn("the disk cache cannot be written: {}", error.what());
    }
  });
}

void DiskTier::catch_up() {
  std::string stamp = StateFolder::stamp(options_.folder);
  try {
    if (!stamp_listed_ || (stamp_listed_ != stamp && !stamp.starts_with(own_mark_))) {
      list_states();
    }
  } catch (const Error& error) {
    spdlog::warn("the disk cache cannot be read: {}", error.what());
  }
  stamp_listed_ = std::move(stamp);
}

// If it throws, the last list stays: nothing else would bring back this process's own states.
void DiskTier::list_states() {
  StateIndex listed;
  const std::string label = key_label(key_);
  const std::vector<std::string> names = StateFolder(options_.folder).states().names();
  for (const std::string& name : names) {
    if (name.starts_with(label) && is_state_file_name(name) && !rejected_.contains(name)) {
      listed.insert(name);
    }
  }
  stored_ = std::move(listed);
}

std::size_t DiskTier::find(const std::string& salt, std::span<const Token> tokens) {
  const StateNames names(key_, salt, tokens);
  const std::scoped_lock lock(mutex_);
  catch_up();
  return std::max(stored_.longest(names), queued_.longest(names));
}

std::unique_ptr<PendingState> DiskTier::read(const std::string& salt, std::span<const Token> tokens,
                                             const SequenceState& relative,
                                             const AllocateState& allocate) {
  auto read = std::make_shared<DiskRead>(StateNames(key_, salt, tokens).state(tokens.size()), salt,
                                         allocate(tokens, relative), relative);
  reader_.add([this, read] { fill(*read); });
  return DiskRead::pending(std::move(read));
}

void DiskTier::fill(DiskRead& read) {
  if (!read.begin()) {
    return;
  }
  bool succeeded = false;
  std::exception_ptr shortage;
  try {
    succeeded = fill_unless_damaged(read);
  } catch (const std::exception&) {
    shortage = std::current_exception();
  }
  read.end(succeeded, std::move(shortage));
}

bool DiskTier::fill_unless_damaged(DiskRead& read) {
  try {
    std::unique_lock lock(mutex_);
    ++counters_.reads;
    if (const auto queued = queued_states_.find(read.name()); queued != queued_states_.end()) {
      const SequenceState same = queued->second;
      lock.unlock();
      read.fill_from(same);
    } else {
      lock.unlock();
      read.fill_from(StateFolder(options_.folder), key_, layout_);
    }
    return true;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kOutOfMemory) {
      throw;
    }
    reject(read, error.what());
    return false;
  }
}

void DiskTier::reject(const DiskRead& read, const std::string& reason) {
  spdlog::warn("the disk cache rejects a state of {} tokens: {}", read.length(), reason);
  {
    const std::scoped_lock lock(mutex_);
    ++counters_.rejections;
    stored_.erase(read.name());
    rejected_.insert(read.name());
  }
  // Ahead of the writes, which would take the damaged files for sound ones. The other states that
  // need the page stay, and are whole again once any write has replaced it.
  writer_.add_urgent(
      [this, name = read.name(), page = read.damaged_page(), pages = read.page_files()] {
        suspect_pages_.insert(pages.begin(), pages.end());
        change([&](const StateFolder& folder) {
          if (!page.empty()) {
            catalogue_.remove_page(folder, page);
          }
          catalogue_.remove_state(folder, name);
          const std::scoped_lock lock(mutex_);
          stored_.erase(name);
          rejected_.erase(name);
        });
      });
}

void DiskTier::write(const std::string& salt, SequenceState state) {
  if (state.length() == 0) {
    return;
  }
  const std::string name = StateNames(key_, salt, state.tokens()).state(state.length());
  const std::scoped_lock lock(mutex_);
  catch_up();
  if (stored_.contains(name)) {
    // Ahead of the writes, which may have to make room.
    writer_.add_urgent([this, name] { mark_used(name); });
  } else if (queued_states_.try_emplace(name, std::move(state)).second) {
    try {
      queued_.insert(name);
      writer_.add([this, name, salt] { finish_write(name, salt); });
    } catch (const std::bad_alloc&) {
      // Nobody would end that write, and a wait for it would last for ever.
      queued_.erase(name);
      queued_states_.erase(name);
      throw;
    }
  }
}

void DiskTier::mark_used(const std::string& name) const {
  try {
    StateFolder(options_.folder).states().touch(name);
  } catch (const Error& error) {
    spdlog::debug("the disk cache cannot mark a state as used: {}", error.what());
  }
}

void DiskTier::finish_write(const std::string& name, const std::string& salt) {
  std::unique_lock lock(mutex_);
  const SequenceState& state = queued_states_.at(name);
  lock.unlock();
  try {
    change([&](const StateFolder& folder) { store(folder, name, {key_, salt, layout_, state}); });
    failures_in_a_row_ = 0;
  } catch (const std::exception& error) {
    // A full disk must not fill the log as well.
    if (std::has_single_bit(++failures_in_a_row_)) {
      spdlog::warn("the disk cache cannot store a state of {} tokens (failure {} in a row): {}",
                   state.length(), failures_in_a_row_, error.what());
    }
  }
  lock.lock();
  ++(failures_in_a_row_ > 0 ? counters_.write_failures : counters_.writes);
  queued_.erase(name);
  queued_states_.erase(name);
  write_ended_.notify_all();
}

void DiskTier::store(const StateFolder& folder, const std::string& name,
                     const StateRecord& record) {
  const StateNames names(key_, record.salt, record.state.tokens());
  std::vector<HeldPage> pages = held_pages(record.state);
  std::erase_if(pages, [](const HeldPage& page) { return !page.is_full(); });
  std::vector<std::string> identities;
  std::vector<std::string> files;
  std::size_t bytes = record.file_bytes();
  for (const HeldPage& page : pages) {
    files.push_back(page_file_name(identities.emplace_back(names.page(page))));
    bytes += StateFolder::page_file_bytes(page);
  }
  if (bytes > options_.quota_bytes) {
    fail(ErrorCode::kIo, "it alone takes {} MiB; raise --cache-disk", divide_up(bytes, kMiB));
  }

  const bool is_new = !catalogue_.contains(name) || !folder.states().facts(name);
  catalogue_.count_state(name, {.bytes = record.file_bytes()}, files);
  for (std::size_t index = 0; index < pages.size(); ++index) {
    catalogue_.count_page(files[index], StateFolder::page_file_bytes(pages[index]));
  }
  make_room(folder, name);
  try {
    for (std::size_t index = 0; index < pages.size(); ++index) {
      const auto found = folder.pages().facts(files[index]);
      if (suspect_pages_.erase(files[index]) > 0 || !found ||
          found->bytes != StateFolder::page_file_bytes(pages[index])) {
        folder.write_page(identities[index], layout_, pages[index]);
      }
    }
    if (is_new) {
      folder.write_state(name, identities, record);
    }
  } catch (const Error&) {
    catalogue_.remove_state(folder, name);
    throw;
  }
  folder.states().touch(name);
  const std::scoped_lock lock(mutex_);
  rejected_.erase(name);
  stored_.insert(name);
}

void DiskTier::make_room(const StateFolder& folder, const std::string& spared) {
  const std::vector<std::string> removed =
      catalogue_.shrink_to(folder, options_.quota_bytes, spared);
  const std::scoped_lock lock(mutex_);
  counters_.evictions += removed.size();
  for (const std::string& name : removed) {
    stored_.erase(name);
  }
}

void DiskTier::tidy() {
  change([&](const StateFolder& folder) {
    make_room(folder, "");
    const std::string label = key_label(key_);
    const auto others = std::ranges::count_if(folder.states().names(), [&](const auto& name) {
      return is_state_file_name(name) && !name.starts_with(label);
    });
    spdlog::info("the disk cache in {} holds {} states in {} of {} MiB", options_.folder.string(),
                 catalogue_.states(), divide_up(catalogue_.bytes(), kMiB),
                 options_.quota_bytes / kMiB);
    if (others > 0) {
      spdlog::info(
          "{} of them will miss: they are for another model, cache setting, release or instruction "
          "set",
          others);
    }
  });
}

void DiskTier::change(const std::function<void(const StateFolder&)>& edit) {
  try {
    const StateFolder folder(options_.folder);
    const StateFolder::Lock folder_lock = await_lock(folder);
    // Until this change has ended well, the catalogue may be wrong.
    const auto last_own = std::exchange(stamp_surveyed_, std::nullopt);
    if (StateFolder::stamp(options_.folder) != last_own) {
      catalogue_.survey(folder);
      const std::scoped_lock lock(mutex_);
      list_states();
    }
    stamp(folder_lock);
    edit(folder);
    stamp_surveyed_ = stamp(folder_lock);
  } catch (const std::bad_alloc&) {
    // It may have come between a change to the files and any note of it.
    catalogue_ = {};
    stamp_surveyed_.reset();
    const std::scoped_lock lock(mutex_);
    stamp_listed_.reset();
    throw;
  } catch (const Error&) {
    count_files();
    throw;
  }
  count_files();
}

StateFolder::Lock DiskTier::await_lock(const StateFolder& folder) {
  using Clock = std::chrono::steady_clock;
  // An unchanged stamp means the same holder, for whom each queued write must not wait anew.
  const auto given_up_at = std::exchange(stamp_given_up_at_, std::nullopt);
  if (!given_up_at || given_up_at != StateFolder::stamp(options_.folder)) {
    locked_out_since_ = Clock::now();
  }
  return StateFolder::Lock(folder, [&] {
    const auto waited = Clock::now() - locked_out_since_;
    if (waited > options_.lock_wait || (is_hurried_ && waited > kHurriedLockWait)) {
      stamp_given_up_at_ = StateFolder::stamp(options_.folder);
      fail(ErrorCode::kIo, "another process has held the lock of {} for {:.1f} s",
           options_.folder.string(), std::chrono::duration<double>(waited).count());
    }
  });
}

void DiskTier::count_files() {
  const std::scoped_lock lock(mutex_);
  counters_.entries = catalogue_.states();
  counters_.bytes = catalogue_.bytes();
}

std::string DiskTier::stamp(const StateFolder::Lock& lock) {
  std::string stamp = fmt::format("{}{:016x}", own_mark_, ++stamps_);
  lock.set_stamp(stamp);
  return stamp;
}

std::size_t DiskTier::pending_writes() const {
  const std::scoped_lock lock(mutex_);
  return queued_states_.size();
}

void DiskTier::wait_for_write() {
  std::unique_lock lock(mutex_);
  const auto ended = [&] { return counters_.writes + counters_.write_failures; };
  const std::size_t before = ended();
  write_ended_.wait(lock, [&] { return queued_states_.empty() || ended() > before; });
}

void DiskTier::hurry_write() {
  is_hurried_ = true;
  wait_for_write();
  is_hurried_ = false;
}

StoreCounters DiskTier::counters() const {
  const std::scoped_lock lock(mutex_);
  return counters_;
}

}  // namespace cairn
