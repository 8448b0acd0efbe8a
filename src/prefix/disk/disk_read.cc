#include "prefix/disk/disk_read.h"

#include <cstring>
#include <utility>

#include "base/error.h"
#include "kv/remote_state.h"
#include "prefix/disk/state_names.h"

namespace cairn {

class DiskRead::Pending final : public PendingState {
 public:
  explicit Pending(std::shared_ptr<DiskRead> read) : read_(std::move(read)) {}

  ~Pending() override {
    const std::scoped_lock lock(read_->mutex_);
    read_->abandoned_ = true;
    if (read_->phase_ != Phase::kFilling) {
      read_->target_.reset();
    }
  }

  bool wait(std::chrono::milliseconds timeout) override {
    std::unique_lock lock(read_->mutex_);
    return read_->ended_.wait_for(lock, timeout, [&] { return read_->phase_ == Phase::kEnded; });
  }

  std::optional<SequenceState> take() override {
    const std::scoped_lock lock(read_->mutex_);
    ensure(read_->phase_ == Phase::kEnded, "a state is taken once its read has ended");
    if (read_->shortage_) {
      std::rethrow_exception(std::exchange(read_->shortage_, nullptr));
    }
    return std::exchange(read_->target_, std::nullopt);
  }

 private:
  std::shared_ptr<DiskRead> read_;
};

DiskRead::DiskRead(std::string name, std::string salt, SequenceState target,
                   const SequenceState& relative)
    : name_(std::move(name)),
      salt_(std::move(salt)),
      length_(target.length()),
      target_(std::move(target)),
      wanted_(held_pages(*target_)) {
  std::erase_if(wanted_, [&](const HeldPage& page) {
    const auto theirs = relative.pages(page.kind);
    return page.index < theirs.size() && theirs[page.index].get() == page.memory;
  });
}

std::unique_ptr<PendingState> DiskRead::pending(std::shared_ptr<DiskRead> read) {
  return std::make_unique<Pending>(std::move(read));
}

bool DiskRead::begin() {
  const std::scoped_lock lock(mutex_);
  phase_ = Phase::kFilling;
  return !abandoned_;
}

void DiskRead::fill_from(const StateFolder& folder, const std::string& key,
                         const CacheLayout& layout) {
  const StateNames names(key, salt_, target_->tokens());
  std::erase_if(wanted_, [](const HeldPage& page) { return !page.is_full(); });
  for (const HeldPage& page : wanted_) {
    page_files_.push_back(page_file_name(names.page(page)));
  }
  // Many states may lack one page, and each should fail before it reads gigabytes.
  for (const std::string& file : page_files_) {
    if (!folder.pages().facts(file)) {
      fail(ErrorCode::kNotFound, "its page {} is missing", file);
    }
  }
  folder.states().touch(name_);
  folder.read_state(name_, {key, salt_, layout, *target_});
  for (const HeldPage& page : wanted_) {
    if (abandoned_) {
      return;
    }
    try {
      folder.read_page(names.page(page), page);
    } catch (const Error&) {
      damaged_page_ = page_file_name(names.page(page));
      throw;
    }
  }
}

void DiskRead::fill_from(const SequenceState& same) {
  ensure(std::ranges::equal(same.tokens(), target_->tokens()), "states of one name are equal");
  for (const HeldPage& page : wanted_) {
    std::memcpy(page.memory->data(), same.pages(page.kind)[page.index]->data(),
                page.memory->size());
  }
  if (const PageRef& recurrent = same.recurrent()) {
    bring_home(recurrent);
    std::memcpy(target_->recurrent()->data(), recurrent->data(), recurrent->size());
  }
}

void DiskRead::end(bool succeeded, std::exception_ptr shortage) {
  const std::scoped_lock lock(mutex_);
  shortage_ = std::move(shortage);
  if (!succeeded || abandoned_) {
    target_.reset();
  }
  phase_ = Phase::kEnded;
  ended_.notify_all();
}

}  // namespace cairn
