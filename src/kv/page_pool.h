#pragma once

#include <atomic>
#include <cstddef>
#include <limits>
#include <memory>
#include <mutex>
#include <vector>

#include "base/buffer.h"
#include "kv/cache_layout.h"

namespace cairn {

// A counted handle to a page or a recurrent state. The memory returns to its pool with the last
// handle. Shared memory is never written.
using PageRef = std::shared_ptr<const Buffer>;

// Hands out cache memory as sequences grow, within a budget. It must outlive its handles. Any
// thread may take or drop one.
class PagePool {
 public:
  static constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

  explicit PagePool(CacheLayout layout, std::size_t budget_bytes = kUnlimited);
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;
  ~PagePool();

  const CacheLayout& layout() const { return layout_; }
  std::size_t budget_bytes() const { return budget_bytes_; }
  // Bytes that handles hold, counting shared memory once.
  std::size_t used_bytes() const { return used_bytes_; }
  std::size_t most_used_bytes() const { return most_used_bytes_; }
  // With the spares, and within the budget. Only taking raises it.
  std::size_t held_bytes() const;
  void release_spares();

  // The contents are unspecified. Both throw kOutOfMemory.
  PageRef take_page(PageKind kind) { return take(layout_.page_bytes(kind)); }
  PageRef take_recurrent() { return take(layout_.recurrent_bytes()); }

 private:
  PageRef take(std::size_t bytes);
  void give_back(std::unique_ptr<Buffer> buffer) noexcept;

  CacheLayout layout_;
  std::size_t budget_bytes_;
  std::atomic<std::size_t> used_bytes_ = 0;
  std::atomic<std::size_t> most_used_bytes_ = 0;
  mutable std::mutex mutex_;  // Guards the spares, and changes to the counts.
  // A few returned buffers are kept, since fresh memory costs a fault and a clear per page.
  std::vector<std::unique_ptr<Buffer>> spares_;
  std::size_t spare_bytes_ = 0;
};

}  // namespace cairn
