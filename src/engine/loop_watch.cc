#include "engine/loop_watch.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <span>

#include "draft/ngram/ngram_hash.h"

namespace cairn {
namespace {

using Tokens = std::span<const Token>;

constexpr std::size_t kGramTokens = 32;
// Twice is a draft and its fair copy.
constexpr std::ptrdiff_t kLeastOccurrences = 3;
constexpr double kDominantShare = 0.95;

constexpr std::size_t kEntropyTokens = 1024;
constexpr std::size_t kMostDistinctTokens = 32;
constexpr std::size_t kCommonTokens = 8;
// A table of numbers has a small alphabet by nature.
constexpr double kDigitShareOfTables = 0.1;

double share(std::size_t part, std::size_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

// Rows that all differ in one cell are a table, however wide, so most periods must match exactly.
std::size_t mismatches_allowed(std::size_t period, std::size_t compared) {
  const std::size_t tokens_each = period <= 8 ? 200 : period <= 64 ? 100 : 50;
  return compared / std::max(tokens_each, 2 * period);
}

std::optional<Loop> find_periodic_tail(Tokens window, const LoopGuardOptions& options) {
  const std::size_t longest = std::min(options.max_period, window.size() / 3);
  for (std::size_t period = 1; period <= longest; ++period) {
    const std::size_t compared = window.size() - period;
    if (compared < options.min_coverage) {
      break;
    }
    const std::size_t allowed = mismatches_allowed(period, compared);
    std::size_t mismatches = 0;
    for (std::size_t at = 0; at < compared && mismatches <= allowed; ++at) {
      mismatches += window[at] != window[at + period] ? 1 : 0;
    }
    if (mismatches <= allowed) {
      return Loop{"periodic_tail", period, compared, share(compared - mismatches, compared)};
    }
  }
  return std::nullopt;
}

// One for each place where a whole n-gram ends.
std::vector<std::uint64_t> gram_hashes(Tokens window) {
  if (window.size() < kGramTokens) {
    return {};
  }
  NgramHash hash(window.first(kGramTokens));
  std::vector<std::uint64_t> hashes = {hash.value()};
  hashes.reserve(window.size());
  for (std::size_t at = kGramTokens; at < window.size(); ++at) {
    hash.slide(window[at - kGramTokens], window[at]);
    hashes.push_back(hash.value());
  }
  return hashes;
}

// Code, tables and logs repeat phrases all the time, but keep adding something between them.
std::optional<Loop> find_ngram_dominance(Tokens window, const LoopGuardOptions& options) {
  const std::vector<std::uint64_t> hashes = gram_hashes(window);
  const std::size_t recent = std::max(window.size() / 2, options.min_coverage);
  if (hashes.size() < recent) {
    return std::nullopt;
  }
  std::vector<std::uint64_t> sorted = hashes;
  std::ranges::sort(sorted);
  const auto stale = static_cast<std::size_t>(
      std::ranges::count_if(std::span(hashes).last(recent), [&](std::uint64_t hash) {
        return std::ssize(std::ranges::equal_range(sorted, hash)) >= kLeastOccurrences;
      }));
  if (stale < options.min_coverage || share(stale, recent) < kDominantShare) {
    return std::nullopt;
  }
  return Loop{"ngram_dominance", 0, stale, share(stale, recent)};
}

std::optional<Loop> find_low_entropy(Tokens recent) {
  std::map<Token, std::size_t> counts;
  for (const Token token : recent) {
    ++counts[token];
    if (counts.size() > kMostDistinctTokens) {
      return std::nullopt;
    }
  }
  std::vector<std::size_t> highest(kMostDistinctTokens);
  std::ranges::transform(counts, highest.begin(), [](const auto& entry) { return entry.second; });
  std::ranges::sort(highest, std::greater());
  const std::size_t common =
      std::accumulate(highest.begin(), highest.begin() + kCommonTokens, std::size_t{0});
  if (share(common, recent.size()) < kDominantShare) {
    return std::nullopt;
  }
  return Loop{"low_entropy", 0, recent.size(), share(common, recent.size())};
}

}  // namespace

std::optional<Loop> LoopWatch::add(Token token, std::string_view piece) {
  if (tokens_.size() == 2 * options_.window) {
    const auto outdated = static_cast<std::ptrdiff_t>(options_.window);
    tokens_.erase(tokens_.begin(), tokens_.begin() + outdated);
    has_digit_.erase(has_digit_.begin(), has_digit_.begin() + outdated);
  }
  tokens_.push_back(token);
  has_digit_.push_back(piece.find_first_of("0123456789") != std::string_view::npos);
  ++count_;
  const bool is_early = region_ == Region::kReasoning && count_ < options_.min_tokens;
  return is_early || count_ % options_.check_interval != 0 ? std::nullopt : check();
}

std::optional<Loop> LoopWatch::check() {
  const Tokens window = Tokens(tokens_).last(std::min(tokens_.size(), options_.window));
  std::optional<Loop> loop = find_periodic_tail(window, options_);
  if (!loop && region_ == Region::kReasoning) {
    loop = find_ngram_dominance(window, options_);
  }
  if (!loop && window.size() >= kEntropyTokens) {
    const auto digits = std::count(has_digit_.end() - kEntropyTokens, has_digit_.end(), true);
    if (share(static_cast<std::size_t>(digits), kEntropyTokens) < kDigitShareOfTables) {
      loop = find_low_entropy(window.last(kEntropyTokens));
    }
  }
  return loop;
}

}  // namespace cairn
