#include "cpu/expert_cache.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

namespace cairn {
namespace {

// What more capacity would be worth is judged by the hottest experts on disk: this share of all.
constexpr std::size_t kNearMissShare = 16;
constexpr std::size_t kMostNearMisses = 256;
// An expert's buffer handle, heat and node in the ranking.
constexpr std::size_t kBookkeepingBytes = 96;

std::vector<std::size_t> first_ids_of(std::span<const ExpertLayout> layouts) {
  std::vector<std::size_t> ids = {0};
  for (const ExpertLayout& layout : layouts) {
    ids.push_back(ids.back() + layout.experts);
  }
  return ids;
}

std::size_t most_of(std::span<const ExpertLayout> layouts, std::size_t ExpertLayout::* member) {
  return (*std::ranges::max_element(layouts, {}, member)).*member;
}

std::size_t transit_count(std::span<const ExpertLayout> layouts) {
  return 2 * most_of(layouts, &ExpertLayout::used);
}

}  // namespace

ExpertCache::Loan::Loan(ExpertCache& cache, const op::Experts& op, std::span<const Need> needs,
                        std::size_t rows)
    : cache_(&cache), layout_(&*std::ranges::find_if(cache.layouts_, [&](const ExpertLayout& each) {
        return each.describes(op);
      })) {
  cache.begin(static_cast<std::size_t>(layout_ - cache.layouts_.data()), needs, rows);
}

const std::byte* ExpertCache::Loan::address(std::size_t place) const {
  return cache_->uses_[place].load.destination;
}

bool ExpertCache::Loan::has_arrived(std::size_t place) const {
  const Use& use = cache_->uses_[place];
  return use.source == Source::kHit || cache_->reader_.has_arrived(use.load);
}

void ExpertCache::Loan::await(std::size_t place) {
  if (has_arrived(place)) {
    return;
  }
  const auto since = std::chrono::steady_clock::now();
  cache_->reader_.await(cache_->uses_[place].load);
  const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - since;
  cache_->counters_.wait_seconds += waited.count();
}

ExpertCache::ExpertCache(std::vector<ExpertLayout> layouts, std::size_t capacity_bytes,
                         std::size_t compute_threads)
    : layouts_(std::move(layouts)),
      first_ids_(first_ids_of(layouts_)),
      ranking_(first_ids_.back(), layouts_.size()),
      kept_(first_ids_.back()),
      transit_(transit_count(layouts_)),
      reader_(layouts_, compute_threads) {
  for (Buffer& buffer : transit_) {
    buffer.reserve(most_of(layouts_, &ExpertLayout::bytes));
  }
  uses_.reserve(most_of(layouts_, &ExpertLayout::experts));
  counters_.experts = kept_.size();
  for (const ExpertLayout& layout : layouts_) {
    counters_.total_bytes += layout.experts * layout.bytes;
  }
  counters_.capacity_bytes = std::min(capacity_bytes, counters_.total_bytes);
  counters_.reads_directly = reader_.reads_directly();
}

std::size_t ExpertCache::scratch_bytes(std::span<const ExpertLayout> layouts,
                                       std::size_t compute_threads) {
  return transit_count(layouts) * most_of(layouts, &ExpertLayout::bytes) +
         ExpertReader::scratch_bytes(layouts, compute_threads) +
         first_ids_of(layouts).back() * kBookkeepingBytes;
}

ExpertCounters ExpertCache::counters() const {
  ExpertCounters counters = counters_;
  counters.kept = ranking_.count(ExpertRanking::Place::kKept);
  counters.read_bytes = reader_.read_bytes();
  counters.read_seconds = reader_.busy_seconds();
  return counters;
}

void ExpertCache::set_capacity(std::size_t bytes) noexcept {
  counters_.capacity_bytes = std::min(bytes, counters_.total_bytes);
  while (counters_.bytes > counters_.capacity_bytes) {
    evict(*ranking_.coldest_kept());
  }
}

Buffer ExpertCache::evict(std::size_t id) {
  ranking_.move(id, ExpertRanking::Place::kOnDisk);
  counters_.bytes -= kept_[id].size();
  return std::move(kept_[id]);
}

// It cannot fail, since a loan that was never made is never ended.
void ExpertCache::begin(std::size_t layer, std::span<const Need> needs, std::size_t rows) {
  const ExpertLayout& layout = layouts_[layer];
  for (const Need& need : needs) {
    const std::size_t id = first_ids_[layer] + need.expert;
    const bool is_kept = ranking_.place(id) == ExpertRanking::Place::kKept;
    uses_.push_back(
        {id, is_kept ? Source::kHit : Source::kTransit, {&layout, need.expert, kept_[id].data()}});
    ++(is_kept ? counters_.hits : counters_.misses);
    if (is_kept) {
      ranking_.move(id, ExpertRanking::Place::kInUse);
    }
  }
  count_near_misses(layout);
  ranking_.age(rows);
  for (std::size_t place = 0; place < uses_.size(); ++place) {
    Use& use = uses_[place];
    // By its heat before this step, or it would displace experts whose layers are yet to run.
    if (use.source == Source::kTransit && admit(use.id, layout.bytes)) {
      use.source = Source::kAdmitted;
      use.load.destination = kept_[use.id].data();
    }
    ranking_.count_use(use.id, needs[place].visits, rows);
  }
  advance_to(0);
}

void ExpertCache::count_near_misses(const ExpertLayout& layout) {
  const bool has_room = counters_.bytes + layout.bytes <= counters_.capacity_bytes;
  if (has_room || ranking_.count(ExpertRanking::Place::kInUse) == uses_.size()) {
    return;
  }
  const std::size_t near = std::min({divide_up(kept_.size(), kNearMissShare), kMostNearMisses,
                                     ranking_.count(ExpertRanking::Place::kOnDisk)});
  const double least_heat = ranking_.heat_on_disk(near);
  const auto near_misses = std::ranges::count_if(uses_, [&](const Use& use) {
    // No capacity spares an expert's first read.
    const double heat = ranking_.heat(use.id);
    return use.source != Source::kHit && std::isfinite(heat) && heat >= least_heat;
  });
  // Many are equally hot after a prompt, so more than `near` may qualify.
  counters_.spared_per_byte +=
      std::min(static_cast<double>(near_misses) / static_cast<double>(near), 1.0);
}

bool ExpertCache::admit(std::size_t id, std::size_t bytes) {
  Buffer buffer;
  while (counters_.bytes + bytes > counters_.capacity_bytes) {
    const std::optional<std::size_t> coldest = ranking_.coldest_kept();
    if (!coldest || ranking_.heat(*coldest) >= ranking_.heat(id)) {
      return false;
    }
    buffer = evict(*coldest);
  }
  try {
    kept_[id] = buffer.size() == bytes ? std::move(buffer) : Buffer(bytes);
  } catch (const std::exception&) {
    return false;  // It can still pass through.
  }
  counters_.bytes += bytes;
  ranking_.move(id, ExpertRanking::Place::kInUse);
  return true;
}

void ExpertCache::advance_to(std::size_t place) {
  for (; released_ < place; ++released_) {
    transits_released_ += uses_[released_].source == Source::kTransit ? 1 : 0;
  }
  for (; started_ < uses_.size(); ++started_) {
    Use& use = uses_[started_];
    if (use.source == Source::kTransit) {
      if (transits_started_ - transits_released_ == transit_.size()) {
        return;
      }
      use.load.destination = transit_[transits_started_++ % transit_.size()].data();
    }
    if (use.source != Source::kHit) {
      reader_.start(use.load);
    }
  }
}

void ExpertCache::end() noexcept {
  reader_.finish();
  for (const Use& use : uses_) {
    if (use.source == Source::kAdmitted && !use.load.is_whole()) {
      evict(use.id);
    } else if (use.source != Source::kTransit) {
      ranking_.move(use.id, ExpertRanking::Place::kKept);
    }
  }
  uses_.clear();
  released_ = started_ = transits_released_ = transits_started_ = 0;
}

}  // namespace cairn
