#include "kv/page_pool.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "kv/remote_state.h"

namespace cairn {
namespace {

constexpr std::size_t kMaxSpares = 16;
constexpr std::size_t kMaxSpareBytes = 64 * kMiB;

}  // namespace

PagePool::PagePool(CacheLayout layout, std::size_t budget_bytes)
    : layout_(std::move(layout)), budget_bytes_(budget_bytes) {
  spares_.reserve(kMaxSpares);
}

PagePool::~PagePool() {
  ensure(used_bytes_ == 0, "a pool outlives its pages");
}

std::size_t PagePool::held_bytes() const {
  const std::scoped_lock lock(mutex_);
  return used_bytes_ + spare_bytes_;
}

void PagePool::release_spares() {
  const std::scoped_lock lock(mutex_);
  spares_.clear();
  spare_bytes_ = 0;
}

PageRef PagePool::take(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  if (bytes > budget_bytes_ - used_bytes_) {
    fail(ErrorCode::kOutOfMemory,
         "the cache's {} MiB of memory are in use; send a shorter prompt, or fewer at once",
         budget_bytes_ / kMiB);
  }
  std::unique_ptr<Buffer> buffer;
  const auto spare =
      std::ranges::find_if(spares_, [&](const auto& kept) { return kept->size() == bytes; });
  if (spare != spares_.end()) {
    buffer = std::move(*spare);
    spares_.erase(spare);
    spare_bytes_ -= bytes;
  } else {
    if (spare_bytes_ > budget_bytes_ - used_bytes_ - bytes) {
      spares_.clear();
      spare_bytes_ = 0;
    }
    buffer = std::make_unique<Buffer>(bytes);
  }
  used_bytes_ += bytes;
  most_used_bytes_ = std::max(most_used_bytes(), used_bytes());
  // A handle that cannot be built gives its buffer back at once.
  lock.unlock();
  const auto end_loan = [](PagePool& pool, Buffer* last) {
    pool.give_back(std::unique_ptr<Buffer>(last));
  };
  return {buffer.release(), PoolLoan{this, end_loan, {}}};
}

void PagePool::give_back(std::unique_ptr<Buffer> buffer) noexcept {
  const std::scoped_lock lock(mutex_);
  used_bytes_ -= buffer->size();
  if (spares_.size() < kMaxSpares && spare_bytes_ + buffer->size() <= kMaxSpareBytes) {
    spare_bytes_ += buffer->size();
    spares_.push_back(std::move(buffer));
  }
}

}  // namespace cairn
