#include "server/model_pool.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <tuple>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "server/abandonment.h"
#include "server/error_response.h"

namespace cairn {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kLongestNameShown = 200;
constexpr std::size_t kMostNamesShown = 20;

}  // namespace

// One model's stay in the pool.
struct ModelPool::Tenant {
  explicit Tenant(ModelEntry listed) : entry(std::move(listed)) {}

  const ModelEntry entry;
  std::optional<std::size_t> bytes;  // Set from when it has room.
  ModelRoutes routes;
  bool has_loaded = false;
  std::optional<std::string> failure;

  std::size_t leases = 0;
  std::uint64_t last_use = 0;
  bool is_ordered = false;   // It loads though no request waits for it.
  bool is_yielding = false;  // The head of the queue waits for its room.
  std::optional<Clock::time_point> stop_deadline;
  std::atomic<bool> is_cut_off = false;

  bool is_stopping() const { return stop_deadline.has_value(); }
};

ModelPool::Lease::Lease(ModelPool& pool, std::shared_ptr<Tenant> tenant, bool is_work)
    : pool_(&pool), tenant_(std::move(tenant)), is_work_(is_work) {}

ModelPool::Lease::~Lease() {
  if (tenant_) {
    const Lock lock(pool_->mutex_);
    --tenant_->leases;
    if (is_work_) {
      tenant_->last_use = ++pool_->uses_;
    }
    pool_->changed_.notify_all();
  }
}

const std::vector<Route>& ModelPool::Lease::routes() const {
  return *tenant_->routes;
}

ModelPool::IsAbandoned ModelPool::Lease::is_cut_off() const {
  return [tenant = tenant_] { return tenant->is_cut_off.load(); };
}

ModelPool::~ModelPool() {
  const Lock lock(mutex_);
  for (const auto& tenant : tenants_) {
    stop(*tenant);
  }
}

void ModelPool::list(std::vector<ModelEntry> entries) {
  const Lock lock(mutex_);
  const std::vector<Listing> former = std::exchange(listings_, {});
  for (ModelEntry& entry : entries) {
    listings_.push_back({std::move(entry)});
  }
  for (const auto& tenant : tenants_) {
    if (std::ranges::none_of(listings_, [&](const Listing& each) {
          return each.entry.name == tenant->entry.name &&
                 each.entry.arguments == tenant->entry.arguments;
        })) {
      stop(*tenant);
    }
  }
  for (const Listing& listing : listings_) {
    const ModelEntry& entry = listing.entry;
    const bool is_new = std::ranges::none_of(
        former, [&](const Listing& each) { return each.entry.name == entry.name; });
    if (is_new && entry.load_on_startup && !tenant_of(entry.name)) {
      start(entry)->is_ordered = true;
    }
  }
}

std::vector<ModelStatus> ModelPool::statuses() const {
  using enum ModelStatus::Value;
  const Lock lock(mutex_);
  std::vector<ModelStatus> statuses;
  for (const Listing& listing : listings_) {
    ModelStatus status{.entry = listing.entry, .failure = listing.failure};
    if (const auto tenant = tenant_of(listing.entry.name)) {
      status.value = tenant->has_loaded ? kLoaded : kLoading;
      status.bytes = tenant->bytes.value_or(0);
      status.requests = tenant->leases;
    }
    statuses.push_back(std::move(status));
  }
  return statuses;
}

ModelPool::Lease ModelPool::acquire(const std::string& name, Wish wish,
                                    const IsAbandoned& is_abandoned) {
  std::optional<Lease> lease;  // It takes the lock to end, so it must outlive `lock`.
  Lock lock(mutex_);
  std::shared_ptr<Tenant> tenant = tenant_of(entry_of(name).name);
  const auto admits = [&](const Tenant& each) {
    if (wish.is_work) {
      return !each.is_stopping() && !each.is_yielding;
    }
    return !each.is_stopping() || (each.routes && each.leases > 0 && !each.is_cut_off);
  };
  while (tenant && !admits(*tenant)) {
    pause(lock, is_abandoned);
    tenant = tenant_of(entry_of(name).name);
  }
  if (!tenant && !wish.may_load) {
    fail(ErrorCode::kInvalidArgument, "the model {:?} is not loaded; POST its name to /models/load",
         name);
  }
  if (!tenant) {
    tenant = start(entry_of(name));
  }
  ++tenant->leases;
  lease.emplace(Lease(*this, tenant, wish.is_work));
  while (!tenant->has_loaded) {
    if (tenant->failure) {
      throw Refusal(500, fmt::format("the model {:?} failed to load: {}", name, *tenant->failure));
    }
    if (tenant->is_stopping()) {
      throw Refusal(503, fmt::format("the model {:?} was unloaded; send the request again", name));
    }
    pause(lock, is_abandoned);
  }
  return std::move(*lease);
}

bool ModelPool::load(const std::string& name, const IsAbandoned& is_abandoned) {
  Lock lock(mutex_);
  while (const auto tenant = tenant_of(entry_of(name).name)) {
    if (!tenant->is_stopping()) {
      tenant->is_ordered = true;
      return false;
    }
    pause(lock, is_abandoned);
  }
  start(entry_of(name))->is_ordered = true;
  return true;
}

bool ModelPool::unload(const std::string& name) {
  const Lock lock(mutex_);
  const auto tenant = tenant_of(entry_of(name).name);
  if (tenant) {
    stop(*tenant);
  }
  return tenant != nullptr;
}

const ModelEntry& ModelPool::entry_of(const std::string& name) const {
  std::vector<std::string_view> names;
  for (const Listing& listing : listings_) {
    if (listing.entry.name == name || std::ranges::count(listing.entry.aliases, name) > 0) {
      return listing.entry;
    }
    if (names.size() < kMostNamesShown) {
      names.push_back(listing.entry.name);
    }
  }
  fail(ErrorCode::kNotFound, "there is no model {:?}; GET /models lists {}{}",
       name.substr(0, kLongestNameShown), names,
       listings_.size() > names.size() ? " and more" : "");
}

std::shared_ptr<ModelPool::Tenant> ModelPool::tenant_of(const std::string& name) const {
  const auto found =
      std::ranges::find_if(tenants_, [&](const auto& each) { return each->entry.name == name; });
  return found == tenants_.end() ? nullptr : *found;
}

void ModelPool::pause(Lock& lock, const IsAbandoned& is_abandoned) {
  if (is_abandoned()) {
    refuse_abandoned();
  }
  changed_.wait_for(lock, kAbandonmentCheck);
}

std::shared_ptr<ModelPool::Tenant> ModelPool::start(const ModelEntry& entry) {
  threads_.remove_if([](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  auto tenant = std::make_shared<Tenant>(entry);
  // Nothing may throw once the thread runs, so the lists' nodes come first.
  std::list<std::shared_ptr<Tenant>> added = {tenant};
  std::list<std::future<void>> thread(1);
  thread.front() = std::async(std::launch::async, &ModelPool::live, this, tenant);
  threads_.splice(threads_.end(), thread);
  tenants_.splice(tenants_.end(), added);
  note_failure(entry.name, std::nullopt);
  return tenant;
}

void ModelPool::stop(Tenant& tenant) {
  if (!tenant.is_stopping()) {
    // A reload may have changed the timeout since the model was loaded.
    const auto listed = std::ranges::find_if(
        listings_, [&](const Listing& each) { return each.entry.name == tenant.entry.name; });
    const ModelEntry& entry = listed == listings_.end() ? tenant.entry : listed->entry;
    tenant.stop_deadline = Clock::now() + entry.stop_timeout;
    changed_.notify_all();
  }
}

void ModelPool::note_failure(const std::string& name, const std::optional<std::string>& failure) {
  for (Listing& listing : listings_) {
    if (listing.entry.name == name) {
      listing.failure = failure;
    }
  }
}

void ModelPool::live(const std::shared_ptr<Tenant>& tenant) {
  const std::string& name = tenant->entry.name;
  std::optional<std::string> failure;
  try {
    const PreparedModel prepared = tenant->entry.prepare();
    Lock lock(mutex_);
    if (await_room(lock, *tenant, prepared.least_bytes)) {
      const std::size_t bytes = *tenant->bytes;
      lock.unlock();
      spdlog::info("loading {:?} into {} MiB", name, bytes / kMiB);
      ModelRoutes routes = prepared.load(bytes);
      lock.lock();
      tenant->routes = std::move(routes);
      tenant->has_loaded = true;
      tenant->last_use = ++uses_;
      changed_.notify_all();
      await_stop(lock, *tenant);
      routes = std::move(tenant->routes);
      lock.unlock();
      routes.reset();  // It may have states to write to disk.
      spdlog::info("unloaded {:?}", name);
    }
  } catch (const std::exception& error) {
    failure = error.what();
    spdlog::error("the model {:?} failed to load: {}", name, *failure);
  }
  const Lock lock(mutex_);
  tenant->failure = failure;
  note_failure(name, failure);
  tenants_.remove(tenant);
  changed_.notify_all();
}

// Returns false if nobody wants the model any more.
bool ModelPool::await_room(Lock& lock, Tenant& tenant, std::size_t least_bytes) {
  queue_.push_back(&tenant);
  const auto leave_queue = [this](const Tenant* leaving) {
    if (queue_.front() == leaving) {
      for (const auto& other : tenants_) {
        other->is_yielding = false;
      }
    }
    queue_.remove(leaving);
    changed_.notify_all();
  };
  const std::unique_ptr<const Tenant, decltype(leave_queue)> place(&tenant, leave_queue);
  changed_.wait(lock, [&] {
    if (tenant.leases == 0 && !tenant.is_ordered) {
      stop(tenant);
    }
    if (!tenant.is_stopping() && queue_.front() == &tenant) {
      tenant.bytes = find_room(least_bytes);
    }
    return tenant.is_stopping() || tenant.bytes;
  });
  return tenant.bytes.has_value();
}

// The newcomer's part of the budget. If there is no room yet, it chooses who is to make some.
std::optional<std::size_t> ModelPool::find_room(std::size_t least_bytes) {
  std::size_t residents = 0;
  std::size_t free_bytes = limits_.bytes;
  std::vector<Tenant*> candidates;
  for (const auto& tenant : tenants_) {
    if (tenant->bytes) {
      ++residents;
      free_bytes -= *tenant->bytes;
    }
    if (tenant->has_loaded) {
      candidates.push_back(tenant.get());
    }
  }
  const auto fits = [&] {
    return (limits_.models == 0 || residents < limits_.models) && least_bytes <= free_bytes;
  };
  if (fits()) {
    const std::size_t most = limits_.models == 0 ? listings_.size() : limits_.models;
    const std::size_t shares = std::max<std::size_t>(1, std::min(most, listings_.size()));
    return std::clamp(limits_.bytes / shares, least_bytes, free_bytes);
  }

  // A busy model that has begun to yield stays chosen, or two could take turns for ever.
  std::ranges::sort(candidates, {}, [](const Tenant* each) {
    return std::tuple(!each->is_stopping(), each->leases > 0, !each->is_yielding, each->last_use);
  });
  std::vector<Tenant*> chosen;
  for (Tenant* candidate : candidates) {
    candidate->is_yielding = !fits();
    if (candidate->is_yielding) {
      chosen.push_back(candidate);
      --residents;
      free_bytes += *candidate->bytes;
    }
  }
  if (fits() && std::ranges::all_of(chosen, [](const Tenant* each) { return each->leases == 0; })) {
    for (Tenant* tenant : chosen) {
      stop(*tenant);
    }
  }
  return std::nullopt;
}

void ModelPool::await_stop(Lock& lock, Tenant& tenant) {
  const auto is_idle = [&] { return tenant.leases == 0; };
  changed_.wait(lock, [&] { return tenant.is_stopping(); });
  if (!changed_.wait_until(lock, *tenant.stop_deadline, is_idle)) {
    spdlog::warn("{:?} is past its stop-timeout, so its requests are ended", tenant.entry.name);
    tenant.is_cut_off = true;
    changed_.wait(lock, is_idle);
  }
}

}  // namespace cairn
