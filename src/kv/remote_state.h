#pragma once

#include <memory>

#include "kv/page_pool.h"

namespace cairn {

// Something, such as a GPU back end, that may hold a newer recurrent state than its buffer does.
class StateKeeper {
 public:
  virtual ~StateKeeper() = default;

  // Brings the buffer up to date. Any thread may call it. Throws Error.
  virtual void bring_home(const Buffer& state) = 0;
};

// The deleter of a pool's handles, and so the one place for what belongs to a handle's lifetime.
struct PoolLoan {
  PagePool* pool;
  void (*give_back)(PagePool&, Buffer*);
  std::weak_ptr<StateKeeper> keeper;

  void operator()(Buffer* buffer) const { give_back(*pool, buffer); }
};

// Only while a step writes `state`, when no other thread has it.
inline void entrust(const PageRef& state, std::weak_ptr<StateKeeper> keeper) {
  std::get_deleter<PoolLoan>(state)->keeper = std::move(keeper);
}

// Whoever reads a recurrent state outside a back end calls this first. It may be null.
inline void bring_home(const PageRef& state) {
  const auto* loan = std::get_deleter<PoolLoan>(state);
  if (const auto keeper = loan != nullptr ? loan->keeper.lock() : nullptr) {
    keeper->bring_home(*state);
  }
}

}  // namespace cairn
