#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/route.h"

namespace cairn {

// A loaded model's routes. The pointer owns the model too.
using ModelRoutes = std::shared_ptr<const std::vector<Route>>;

// A model that is on disk and has been measured.
struct PreparedModel {
  std::size_t least_bytes = 0;  // No more than the pool's budget.
  std::function<ModelRoutes(std::size_t bytes)> load;
};

// A model that requests may name.
struct ModelEntry {
  std::string name;
  std::vector<std::string> aliases = {};
  std::vector<std::string> arguments = {};  // Its settings as flags, without secrets.
  std::string preset = {};                  // The same as an INI section.
  bool load_on_startup = false;
  std::chrono::seconds stop_timeout{10};
  std::function<PreparedModel()> prepare = {};
};

struct PoolLimits {
  std::size_t models = 4;  // 0: no limit.
  std::size_t bytes = 0;
};

struct ModelStatus {
  enum class Value { kUnloaded, kLoading, kLoaded };

  ModelEntry entry;
  Value value = Value::kUnloaded;
  std::size_t bytes = 0;               // Its part of the budget.
  std::size_t requests = 0;            // That use it or wait for it to load.
  std::optional<std::string> failure;  // Of the last load.
};

// Loads models when they are asked for, and unloads others to stay within its limits.
//
// Each load has a thread that prepares the model, queues for room, loads it, and in the end
// destroys it. The queue is served in order. Where its head needs the room of a busy model, that
// model takes no new work, so every wait ends. Any thread may call; leases must end before the
// pool.
class ModelPool {
  struct Tenant;

 public:
  using IsAbandoned = std::function<bool()>;

  // Keeps a model loaded.
  class Lease {
   public:
    Lease(Lease&&) = default;
    ~Lease();

    const std::vector<Route>& routes() const;
    // Tells whether the model was asked to unload, and its stop timeout has passed.
    IsAbandoned is_cut_off() const;

   private:
    friend class ModelPool;
    Lease(ModelPool& pool, std::shared_ptr<Tenant> tenant, bool is_work);

    ModelPool* pool_;
    std::shared_ptr<Tenant> tenant_;
    bool is_work_;
  };

  struct Wish {
    bool may_load = true;
    // A look at a model is no work: it is not held back for a newcomer, and is no recent use.
    bool is_work = true;
  };

  explicit ModelPool(PoolLimits limits) : limits_(limits) {}
  ~ModelPool();

  const PoolLimits& limits() const { return limits_; }

  // Replaces the list. A model that is gone from it or has other arguments is unloaded, and a new
  // one is loaded if it says so.
  void list(std::vector<ModelEntry> entries);
  std::vector<ModelStatus> statuses() const;

  // These take a name or an alias, and throw for one that is not listed.

  // Waits until the model is loaded. Throws if it may not load or cannot, or the client leaves.
  Lease acquire(const std::string& name, Wish wish, const IsAbandoned& is_abandoned);
  // Both only start the change, and return false if there is nothing to change.
  bool load(const std::string& name, const IsAbandoned& is_abandoned);
  bool unload(const std::string& name);

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Listing {
    ModelEntry entry;
    std::optional<std::string> failure = {};
  };

  // All but live() need the lock.
  const ModelEntry& entry_of(const std::string& name) const;
  std::shared_ptr<Tenant> tenant_of(const std::string& name) const;
  void pause(Lock& lock, const IsAbandoned& is_abandoned);
  std::shared_ptr<Tenant> start(const ModelEntry& entry);
  void stop(Tenant& tenant);
  void note_failure(const std::string& name, const std::optional<std::string>& failure);

  void live(const std::shared_ptr<Tenant>& tenant);
  bool await_room(Lock& lock, Tenant& tenant, std::size_t least_bytes);
  std::optional<std::size_t> find_room(std::size_t least_bytes);
  void await_stop(Lock& lock, Tenant& tenant);

  const PoolLimits limits_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Listing> listings_;
  std::list<std::shared_ptr<Tenant>> tenants_;  // At most one for a name.
  std::list<const Tenant*> queue_;
  std::uint64_t uses_ = 0;
  std::list<std::future<void>> threads_;  // Last, so that they end first.
};

}  // namespace cairn
