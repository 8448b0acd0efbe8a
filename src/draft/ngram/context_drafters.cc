#include "draft/ngram/context_drafters.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "draft/ngram/ngram_index.h"

namespace cairn {
namespace {

using Tokens = std::span<const Token>;
using Places = std::vector<std::size_t>;

// Matches of this length count as equally good.
constexpr std::size_t kLongMatch = 128;
constexpr std::size_t kContinuations = 4;

// For kCache, the longest key first: a shorter one needs more evidence.
struct Evidence {
  std::size_t key;
  std::size_t least_hits;
  std::size_t least_percent;
};
constexpr std::array<Evidence, 4> kEvidence = {{{4, 1, 50}, {3, 1, 50}, {2, 2, 50}, {1, 2, 66}}};

struct Indices final : DraftMemory {
  std::vector<NgramIndex> by_key;  // The longest key first.
};

std::vector<std::size_t> keys_of(ContextMode mode, const NgramCopyOptions& options) {
  if (mode == ContextMode::kCache) {
    std::vector<std::size_t> keys(kEvidence.size());
    std::ranges::transform(kEvidence, keys.begin(), &Evidence::key);
    return keys;
  }
  if (mode == ContextMode::kMapK && options.short_key > 0 && options.short_key < options.key) {
    return {options.key, options.short_key};
  }
  return {options.key};
}

// A copy that reaches the end goes on with what it has copied, so a short cycle repeats.
std::vector<Token> copy_from(Tokens tokens, std::size_t place, std::size_t count) {
  std::vector<Token> copy(count);
  for (std::size_t index = 0; index < count; ++index) {
    const std::size_t source = place + index;
    copy[index] = source < tokens.size() ? tokens[source] : copy[source - tokens.size()];
  }
  return copy;
}

// How many tokens before `place` equal the sequence's last ones.
std::size_t match_length(Tokens tokens, std::size_t place, std::size_t most) {
  std::size_t length = 0;
  while (length < std::min(place, most) &&
         tokens[place - 1 - length] == tokens[tokens.size() - 1 - length]) {
    ++length;
  }
  return length;
}

std::vector<Token> copy_longest_match(Tokens tokens, const Places& places, std::size_t key,
                                      std::size_t most) {
  std::size_t best = 0;
  std::size_t longest = 0;
  for (const std::size_t place : places) {
    if (const std::size_t length = match_length(tokens, place, std::max(key, kLongMatch));
        length > longest) {
      best = place;
      longest = length;
    }
  }
  // A short match is often chance. Staking only its own length on it still reaches the full depth
  // in two steps when it is not.
  return copy_from(tokens, best, longest < key ? std::min(most, longest) : most);
}

std::vector<Token> copy_commonest(Tokens tokens, const Places& places, std::size_t length) {
  struct Continuation {
    std::vector<Token> tokens;
    std::size_t count = 0;
  };
  std::vector<Continuation> seen;
  std::size_t counted = 0;
  for (const std::size_t place : places) {
    std::vector<Token> copy = copy_from(tokens, place, length);
    const auto same = std::ranges::find(seen, copy, &Continuation::tokens);
    if (same != seen.end()) {
      ++same->count;
      ++counted;
    } else if (seen.size() < kContinuations) {
      seen.push_back({std::move(copy), 1});
      ++counted;
    }
  }
  const Continuation& best = *std::ranges::max_element(seen, {}, &Continuation::count);
  return best.count >= 2 * (counted - best.count) ? best.tokens : std::vector<Token>();
}

// Of equally common tokens, the one that was seen last.
std::optional<Token> usual_follower(Tokens tokens, const Places& places, const Evidence& evidence) {
  std::optional<Token> best;
  std::size_t most = 0;
  for (const std::size_t place : places) {
    const auto count = static_cast<std::size_t>(std::ranges::count(
        places, tokens[place], [&](std::size_t other) { return tokens[other]; }));
    if (count > most) {
      best = tokens[place];
      most = count;
    }
    if (2 * most > places.size()) {
      break;
    }
  }
  const bool is_usual =
      places.size() >= evidence.least_hits && 100 * most >= evidence.least_percent * places.size();
  return is_usual ? best : std::nullopt;
}

std::vector<Token> follow_counts(Tokens tokens, const Indices& indices, std::size_t most) {
  const Tokens last = tokens.last(std::min(tokens.size(), kEvidence.front().key));
  std::vector<Token> run(last.begin(), last.end());
  while (run.size() < last.size() + most) {
    std::optional<Token> next;
    for (std::size_t order = 0; order < kEvidence.size() && !next; ++order) {
      if (const Evidence& evidence = kEvidence[order]; evidence.key <= run.size()) {
        const Places places = indices.by_key[order].find(tokens, Tokens(run).last(evidence.key));
        next = usual_follower(tokens, places, evidence);
      }
    }
    if (!next) {
      break;
    }
    run.push_back(*next);
  }
  return {run.begin() + std::ssize(last), run.end()};
}

class ContextDrafter final : public Drafter {
 public:
  ContextDrafter(ContextMode mode, const NgramCopyOptions& options, std::size_t context)
      : mode_(mode), options_(options), context_(context) {}

  std::string_view name() const override {
    constexpr std::array kNames = {"ngram-simple", "ngram-map-k", "ngram-map-k4v", "ngram-cache"};
    return kNames.at(static_cast<std::size_t>(mode_));
  }
  std::size_t most_tokens() const override { return options_.most_tokens; }
  bool is_free() const override { return true; }

  void propose(std::span<Proposal> proposals) override {
    for (Proposal& proposal : proposals) {
      const Tokens tokens = proposal.subject.tokens;
      const Indices& indices = indices_of(proposal.subject);
      const std::size_t most = std::min(proposal.most, options_.most_tokens);
      proposal.tokens = mode_ == ContextMode::kCache ? follow_counts(tokens, indices, most)
                                                     : copy(tokens, indices, most);
    }
  }

 private:
  const Indices& indices_of(const DraftSubject& subject) const {
    if (*subject.memory == nullptr) {
      auto fresh = std::make_unique<Indices>();
      for (const std::size_t key : keys_of(mode_, options_)) {
        fresh->by_key.emplace_back(key, context_);
      }
      *subject.memory = std::move(fresh);
    }
    auto& indices = static_cast<Indices&>(**subject.memory);
    for (NgramIndex& index : indices.by_key) {
      index.extend(subject.tokens);
    }
    return indices;
  }

  std::vector<Token> copy(Tokens tokens, const Indices& indices, std::size_t most) const {
    for (const NgramIndex& index : indices.by_key) {
      if (index.key() > tokens.size()) {
        continue;
      }
      const Places places = index.find(tokens, tokens.last(index.key()));
      if (!places.empty() && places.size() >= options_.least_hits) {
        return copy_from_one_of(tokens, places, most);
      }
    }
    return {};
  }

  std::vector<Token> copy_from_one_of(Tokens tokens, const Places& places, std::size_t most) const {
    if (mode_ == ContextMode::kMapK) {
      return copy_longest_match(tokens, places, options_.key, most);
    }
    if (mode_ == ContextMode::kMapK4v) {
      return copy_commonest(tokens, places, most);
    }
    return copy_from(tokens, places.front(), most);
  }

  ContextMode mode_;
  NgramCopyOptions options_;
  std::size_t context_;
};

}  // namespace

std::unique_ptr<Drafter> make_context_drafter(ContextMode mode, const NgramCopyOptions& options,
                                              std::size_t context) {
  return std::make_unique<ContextDrafter>(mode, options, context);
}

std::size_t context_drafter_bytes(ContextMode mode, const NgramCopyOptions& options,
                                  std::size_t context) {
  return keys_of(mode, options).size() * NgramIndex::bytes(context);
}

}  // namespace cairn
