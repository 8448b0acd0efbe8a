#include "prefix/prefix_cache.h"

#include <algorithm>
#include <set>
#include <utility>

namespace cairn {
namespace {

// What is remembered without a state takes a few MiB at most.
constexpr std::size_t kMostRememberedEntries = 4096;
constexpr std::size_t kMostRememberedTokens = std::size_t{1} << 20;

void hand_over(PrefixEntry& entry, const std::shared_ptr<Turn>& turn) {
  if (entry.turn == turn) {
    return;
  }
  if (turn) {
    turn->entries.push_back(&entry);
  }
  if (entry.turn) {
    std::erase(entry.turn->entries, &entry);
  }
  entry.turn = turn;
}

}  // namespace

PrefixCache::PrefixCache(const CacheLayout& layout, std::size_t capacity_bytes,
                         std::size_t most_boundaries, OnEviction on_eviction)
    : layout_(&layout),
      capacity_bytes_(capacity_bytes),
      on_eviction_(std::move(on_eviction)),
      retention_(layout, most_boundaries) {}

// The longest first.
std::vector<PrefixEntry*> PrefixCache::entries_along(const TokenTree::Match& match) const {
  std::vector<PrefixEntry*> entries;
  for (const TokenTree::Node* node = match.node; node != nullptr; node = node->parent) {
    if (node->entry != nullptr && node->length <= match.length) {
      entries.push_back(node->entry);
    }
  }
  return entries;
}

Lookup PrefixCache::find(const std::string& salt, std::span<const Token> tokens) const {
  const TokenTree::Match match = tree_.match(salt, tokens);
  Lookup found;
  if (match.node == nullptr) {
    return found;
  }
  found.common = match.length;
  if (match.length < tokens.size()) {
    found.abandoned = std::max(match.node->latest_prompt, match.length) - match.length;
    found.at_fork = match.length == match.node->length && match.node->children.size() > 1;
  }
  for (const TokenTree::Node* node = match.node; node->parent != nullptr; node = node->parent) {
    const std::size_t length = std::min(node->length, match.length);
    if (node->holder != nullptr && node->holder->entry->state.holds_prefix(*layout_, length)) {
      found.state = node->holder->entry->state.prefix(*layout_, length);
      found.source = node->holder->length == length ? CacheSource::kCheckpoint : CacheSource::kLive;
      break;
    }
    // If states can be cut anywhere, any longer one would have served too.
    if (layout_->can_be_cut_anywhere() ||
        (node->length == length && node->entry != nullptr && node->entry->evicted)) {
      found.evicted = std::max(found.evicted, length);
    }
  }
  return found;
}

SequenceState PrefixCache::nearest(const std::string& salt, std::span<const Token> tokens) const {
  for (const TokenTree::Node* node = tree_.match(salt, tokens).node; node != nullptr;
       node = node->parent) {
    if (node->holder != nullptr) {
      return node->holder->entry->state;
    }
  }
  return {};
}

std::shared_ptr<Turn> PrefixCache::last_turn_along(const std::string& salt,
                                                   std::span<const Token> tokens) const {
  for (const PrefixEntry* entry : entries_along(tree_.match(salt, tokens))) {
    if (entry->ends_turn && entry->turn) {
      return entry->turn;
    }
  }
  return nullptr;
}

PrefixEntry& PrefixCache::entry_at(const std::string& salt, std::span<const Token> tokens) {
  const auto [length, node] = tree_.match(salt, tokens);
  if (node != nullptr && length == tokens.size() && node->length == length &&
      node->entry != nullptr) {
    if (!node->entry->has_state()) {
      retention_.refresh(*node->entry);
    }
    return *node->entry;
  }
  PrefixEntry& entry = retention_.add();
  try {
    entry.node = &tree_.insert(salt, tokens);
  } catch (const std::bad_alloc&) {
    retention_.erase(entry);
    throw;
  }
  entry.node->entry = &entry;
  return entry;
}

std::shared_ptr<Turn> PrefixCache::begin_turn(const std::string& salt,
                                              std::span<const Token> prompt, std::size_t resumed,
                                              std::size_t turn_end) {
  const std::vector<PrefixEntry*> path = entries_along(tree_.match(salt, prompt));
  retention_.tick();
  const auto turn = std::make_shared<Turn>();
  turn->prompt_tokens = prompt.size();
  for (const PrefixEntry* entry : path) {
    if (entry->ends_turn && entry->turn) {
      turn->conversation = turn->conversation > 0 ? turn->conversation : entry->turn->conversation;
      // A retry leaves nothing behind.
      if (entry->turn->prompt_tokens < prompt.size()) {
        retire(*entry->turn, path, resumed);
      }
    }
  }
  turn->conversation = turn->conversation > 0 ? turn->conversation : ++conversations_;

  if (const TokenTree::Node* node = tree_.match(salt, prompt.first(resumed)).node;
      node != nullptr && node->holder != nullptr) {
    PrefixEntry& source = *node->holder->entry;
    if (source.node->length == resumed) {
      reuse(source, turn->conversation);
    } else if (resumed > node->parent->length + kPageTokens) {
      // A cut that is mostly this branch's own pages keeps the branch alive.
      retention_.assign(source, std::max(source.role, StateRole::kOrdinary));
    }
  }
  for (PrefixEntry* entry : path) {
    entry->idle_rent = 0;
    if (entry->has_state() && entry->role == StateRole::kBoundary) {
      retention_.assign(*entry, StateRole::kBoundary);
    }
  }

  if (turn_end > 0) {
    PrefixEntry& end = entry_at(salt, prompt.first(turn_end));
    end.ends_turn = true;
    hand_over(end, turn);
  }
  for (TokenTree::Node* node = entry_at(salt, prompt).node; node != nullptr; node = node->parent) {
    node->latest_prompt = prompt.size();
  }
  forget_oldest_paths();
  return turn;
}

void PrefixCache::reuse(PrefixEntry& entry, std::uint64_t conversation) {
  entry.dead_end = false;
  retention_.assign(entry, std::max(entry.role, StateRole::kOrdinary));
  if (entry.turn && entry.turn->conversation == conversation) {
    return;
  }
  hand_over(entry, nullptr);
  const std::uint64_t before = std::exchange(entry.last_borrower, conversation);
  if (before != 0 && before != conversation && entry.role != StateRole::kBoundary) {
    retention_.promote(entry);
  }
}

void PrefixCache::retire(const Turn& turn, const std::vector<PrefixEntry*>& path,
                         std::size_t resumed) {
  for (PrefixEntry* entry : turn.entries) {
    if (!entry->has_state() ||
        (entry->role != StateRole::kHint && entry->role != StateRole::kOrdinary)) {
      continue;
    }
    const bool on_path = std::ranges::find(path, entry) != path.end();
    if (!on_path || entry->node->length < resumed) {
      entry->dead_end = !on_path;
      retention_.assign(*entry, StateRole::kCheckpoint);
      ++counters_.retirements;
    }
  }
}

bool PrefixCache::publish(const std::string& salt, SequenceState state, StateRole role,
                          const std::shared_ptr<Turn>& turn) {
  if (state.length() == 0 || HeldMemory::bytes_alone(state) > capacity_bytes_) {
    return false;
  }
  PrefixEntry& entry = entry_at(salt, state.tokens());
  entry.dead_end = false;
  for (const TokenTree::Node* node = entry.node; node != nullptr; node = node->parent) {
    if (node->entry != nullptr) {
      node->entry->idle_rent = 0;
    }
  }
  if (entry.has_state()) {
    ++counters_.duplicate_publications;
    if (role >= entry.role) {
      retention_.assign(entry, role);
    }
    return true;
  }
  hand_over(entry, turn || !entry.ends_turn ? turn : entry.turn);
  held_.add(state);
  retention_.keep(entry, std::move(state), role);
  TokenTree::gained_state(*entry.node);
  bool fits = true;
  while (fits && held_.bytes() > capacity_bytes_) {
    if (PrefixEntry* victim = retention_.victim(role, &entry)) {
      evict(*victim);
    } else {
      drop_state(entry);
      fits = false;
    }
  }
  counters_.publications += fits ? 1 : 0;
  forget_oldest_paths();
  return fits;
}

void PrefixCache::declare_boundary(const std::string& salt, std::span<const Token> tokens) {
  const auto [length, node] = tree_.match(salt, tokens);
  if (node != nullptr && length == tokens.size() && node->length == length &&
      node->holder == node) {
    node->entry->promoted = false;
    retention_.assign(*node->entry, StateRole::kBoundary);
  }
}

bool PrefixCache::evict_for(StateRole role) {
  PrefixEntry* victim = retention_.victim(role, nullptr);
  if (victim == nullptr) {
    return false;
  }
  evict(*victim);
  forget_oldest_paths();
  return true;
}

std::size_t PrefixCache::charge_rent(double tokens_per_byte) {
  std::size_t evicted = 0;
  for (Retention::Entries* entries :
       {&retention_.checkpoints(), &retention_.recent(), &retention_.boundaries()}) {
    for (auto next = entries->begin(); next != entries->end();) {
      PrefixEntry& entry = *next++;
      const auto bytes = static_cast<double>(HeldMemory::unshared_bytes(entry.state));
      entry.rent += tokens_per_byte * bytes;
      entry.idle_rent += tokens_per_byte;
      // Pages that it shared with a longer state are owed for once that state has gone.
      const double owed = std::max(entry.rent, entry.idle_rent * bytes);
      if (owed > static_cast<double>(entry.worth())) {
        evict(entry);
        ++evicted;
      }
    }
  }
  forget_oldest_paths();
  return evicted;
}

void PrefixCache::evict(PrefixEntry& entry) {
  if (on_eviction_) {
    on_eviction_(entry);
  }
  ++counters_.evictions;
  counters_.checkpoint_evictions += entry.role == StateRole::kCheckpoint ? 1 : 0;
  drop_state(entry);
}

void PrefixCache::drop_state(PrefixEntry& entry) {
  held_.remove(retention_.release(entry));
  TokenTree::lost_state(*entry.node);
  entry.evicted = true;
}

void PrefixCache::forget(PrefixEntry& entry) {
  hand_over(entry, nullptr);
  tree_.remove(*entry.node);
  retention_.erase(entry);
}

void PrefixCache::forget_oldest_paths() {
  Retention::Entries& remembered = retention_.remembered();
  while (remembered.size() > kMostRememberedEntries ||
         (!remembered.empty() && tree_.token_count() > held_.tokens() + kMostRememberedTokens)) {
    forget(remembered.front());
  }
}

std::vector<SavedState> PrefixCache::states_along(const std::string& salt,
                                                  std::span<const Token> tokens) const {
  std::vector<SavedState> states;
  for (const PrefixEntry* entry : entries_along(tree_.match(salt, tokens))) {
    if (entry->has_state()) {
      states.push_back({entry->state, entry->role});
    }
  }
  std::ranges::reverse(states);
  return states;
}

void PrefixCache::erase_along(const std::string& salt, std::span<const Token> tokens) {
  std::set<PrefixEntry*> entries;
  for (PrefixEntry* entry : entries_along(tree_.match(salt, tokens))) {
    if (entry->last_borrower == 0) {
      entries.insert(entry);
    }
    if (entry->turn) {
      entries.insert(entry->turn->entries.begin(), entry->turn->entries.end());
    }
  }
  for (PrefixEntry* entry : entries) {
    if (entry->has_state()) {
      drop_state(*entry);
    }
    forget(*entry);
  }
}

void PrefixCache::for_each_lasting(const std::function<void(PrefixEntry&)>& visit) {
  std::ranges::for_each(retention_.recent(), visit);
  std::ranges::for_each(retention_.boundaries(), visit);
}

void PrefixCache::count(PrefixCounters& counters) const {
  counters.capacity_bytes = capacity_bytes_;
  counters.boundary_capacity = retention_.most_boundaries();
  counters.publications = counters_.publications;
  counters.duplicate_publications = counters_.duplicate_publications;
  counters.evictions = counters_.evictions;
  counters.checkpoint_evictions = counters_.checkpoint_evictions;
  counters.retirements = counters_.retirements;
  counters.entries = retention_.state_count();
  counters.bytes = held_.bytes();
  counters.checkpoint_entries = retention_.checkpoint_count();
  counters.checkpoint_bytes = retention_.checkpoint_bytes();
  counters.boundary_entries = retention_.boundary_count();
  counters.boundary_promotions = retention_.promotions();
  counters.boundary_demotions = retention_.demotions();
}

}  // namespace cairn
