#include "draft/ngram/mod_drafter.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "base/buffer.h"
#include "draft/ngram/ngram_hash.h"

namespace cairn {
namespace {

struct Entry {
  std::uint32_t check;  // The hash's other half, and never 0, so that a collision drafts nothing.
  Token next;
};

struct Progress final : DraftMemory {
  std::uint64_t seed = 0;
  std::size_t learnt = 0;  // Tokens.
};

std::uint32_t check_of(std::uint64_t hash) {
  return static_cast<std::uint32_t>(hash >> 32U) | 1U;
}

class ModDrafter final : public Drafter {
 public:
  explicit ModDrafter(const NgramModOptions& options)
      : options_(options), private_seeds_(std::random_device()()) {}

  std::string_view name() const override { return "ngram-mod"; }
  std::size_t most_tokens() const override { return options_.most_tokens; }
  bool is_free() const override { return true; }

  void propose(std::span<Proposal> proposals) override {
    for (Proposal& proposal : proposals) {
      const std::uint64_t seed = catch_up(proposal.subject);
      proposal.tokens =
          follow(proposal.subject.tokens, seed, std::min(proposal.most, options_.most_tokens));
    }
  }

  void leave(const DraftSubject& subject) override {
    if (subject.shares) {
      catch_up(subject);
    }
  }

 private:
  Entry& entry_of(std::uint64_t hash) const {
    return table_.as<Entry>()[hash % (kModTableBytes / sizeof(Entry))];
  }

  // Returns the seed of the request's hashes.
  std::uint64_t catch_up(const DraftSubject& subject) {
    if (*subject.memory == nullptr) {
      auto fresh = std::make_unique<Progress>();
      fresh->seed = subject.shares ? std::hash<std::string_view>()(subject.salt) : private_seeds_();
      *subject.memory = std::move(fresh);
    }
    auto& progress = static_cast<Progress&>(**subject.memory);
    for_each_ngram(subject.tokens, options_.key, progress.learnt,
                   [&](const NgramHash& ngram, std::size_t place) {
                     const std::uint64_t hash = ngram.value(progress.seed);
                     entry_of(hash) = {check_of(hash), subject.tokens[place]};
                   });
    progress.learnt = subject.tokens.size();
    return progress.seed;
  }

  std::vector<Token> follow(std::span<const Token> tokens, std::uint64_t seed,
                            std::size_t most) const {
    if (tokens.size() < options_.key) {
      return {};
    }
    const auto key = tokens.last(options_.key);
    NgramHash ngram(key);
    std::vector<Token> draft;
    while (draft.size() < std::max(most, options_.least_tokens)) {
      const std::uint64_t hash = ngram.value(seed);
      const Entry entry = entry_of(hash);
      if (entry.check != check_of(hash)) {
        break;
      }
      const std::size_t oldest = draft.size();
      ngram.slide(oldest < key.size() ? key[oldest] : draft[oldest - key.size()], entry.next);
      draft.push_back(entry.next);
    }
    draft.resize(draft.size() < options_.least_tokens ? 0 : std::min(draft.size(), most));
    return draft;
  }

  NgramModOptions options_;
  Buffer table_{kModTableBytes};
  std::mt19937_64 private_seeds_;
};

}  // namespace

std::unique_ptr<Drafter> make_mod_drafter(const NgramModOptions& options) {
  return std::make_unique<ModDrafter>(options);
}

}  // namespace cairn
