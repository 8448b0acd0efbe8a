#include "draft/simple_drafter.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "prefix/prefix_cache.h"
#include "prefix/prefix_options.h"

namespace cairn {
namespace {

// Every other request waits while it reads, so a long prompt is read over several calls.
constexpr std::size_t kMostReadAtOnce = 2048;
// Drafts run as a branch, which needs no rollback but reads the earlier drafts again. Beyond so
// many, a fork of the state is cheaper.
constexpr std::size_t kLongestBranch = 6;

struct Reading final : DraftMemory {
  std::vector<Token> tokens;       // The subject's, within this model's vocabulary.
  SequenceState state;             // Of a prefix of those; it never holds a draft.
  std::vector<std::size_t> marks;  // Lengths at which to keep the state, ascending.
};

// One proposal on its way through the model's steps.
struct Work {
  Proposal* proposal = nullptr;
  Reading* reading = nullptr;
  bool is_done = false;
  std::optional<SequenceState> fork = {};
  std::optional<std::size_t> output = {};  // In the current step.

  std::size_t unread() const { return reading->tokens.size() - reading->state.length(); }
};

class SimpleDrafter final : public Drafter {
 public:
  SimpleDrafter(Backend& model, const SimpleDraftOptions& options)
      : model_(&model),
        options_(options),
        vocabulary_(std::min(model.program().vocabulary_size, options.target_vocabulary)),
        pool_(CacheLayout(model.program().state, options.cache), options.cache_bytes),
        kept_(pool_.layout(), std::min(options.kept_bytes, options.cache_bytes), 0) {}

  std::string_view name() const override { return "draft-simple"; }
  std::size_t most_tokens() const override { return options_.most_tokens; }
  bool is_free() const override { return false; }

  void propose(std::span<Proposal> proposals) override {
    std::vector<Work> all;
    for (Proposal& proposal : proposals) {
      proposal.tokens.clear();
      all.push_back({&proposal, &reading_of(proposal.subject)});
      // After a whole draft was accepted, that and the target's own token are unread.
      proposal.catches_up = all.back().unread() > options_.most_tokens + 1;
    }
    // Those that are nearly up to date must not wait behind a long prompt.
    std::ranges::stable_sort(all, {}, &Work::unread);
    std::size_t allowance = kMostReadAtOnce;
    while (run_step(all, allowance)) {
    }
  }

  void leave(const DraftSubject& subject) override {
    if (*subject.memory != nullptr) {
      keep(subject, static_cast<const Reading&>(**subject.memory).state);
    }
  }

 private:
  Reading& reading_of(const DraftSubject& subject) {
    const bool is_new = *subject.memory == nullptr;
    if (is_new) {
      *subject.memory = std::make_unique<Reading>();
    }
    auto& reading = static_cast<Reading&>(**subject.memory);
    for (const Token token : subject.tokens.subspan(reading.tokens.size())) {
      reading.tokens.push_back(std::cmp_less(token, vocabulary_) ? token : 0);
    }
    if (is_new && subject.shares) {
      resume(subject, reading);
    }
    return reading;
  }

  // A state with a tail or recurrent layers cannot be cut later, so one is kept where the next
  // prompt may part from this one: where this one left the others, before the assistant's header,
  // and at its end.
  void resume(const DraftSubject& subject, Reading& reading) {
    const auto known = std::span(reading.tokens).first(reading.tokens.size() - 1);
    Lookup found = kept_.find(std::string(subject.salt), known);
    reading.state = std::move(found.state);
    if (found.source == CacheSource::kCheckpoint) {
      keep(subject, reading.state);  // Which makes it recent.
    }
    const std::size_t end = std::max<std::size_t>(subject.prompt_tokens, 1) - 1;
    for (const std::size_t mark : {found.common, end - std::min(end, kNearTokens), end}) {
      if (mark >= reading.state.length() + kNearTokens) {
        reading.marks.push_back(mark);
      }
    }
    std::ranges::sort(reading.marks);
  }

  void keep(const DraftSubject& subject, const SequenceState& state) {
    if (subject.shares) {
      kept_.publish(std::string(subject.salt), state, StateRole::kOrdinary);
    }
  }

  // Returns whether there was anything to run.
  bool run_step(std::vector<Work>& all, std::size_t& allowance) {
    Step step(pool_);
    for (Work& work : all) {
      work.output.reset();
      if (!work.is_done && step.tokens().size() < options_.step_rows) {
        work.is_done = !add_evicting(step, work, allowance);
      }
    }
    if (step.tokens().empty()) {
      return false;
    }
    const StepLogits logits = model_->run(std::move(step));
    for (Work& work : all) {
      Reading& reading = *work.reading;
      if (std::erase(reading.marks, reading.state.length()) > 0) {
        keep(work.proposal->subject, reading.state);
      }
      if (work.output) {
        take_token(logits[*work.output].first(vocabulary_), work);
      }
    }
    return true;
  }

  // Returns false if the proposal can go no further.
  bool add_evicting(Step& step, Work& work, std::size_t& allowance) {
    while (true) {
      try {
        return work.proposal->tokens.empty() ? add_unread(step, work, allowance)
                                             : add_drafts(step, work);
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kOutOfMemory) {
          throw;
        }
        if (!kept_.evict_for(StateRole::kOrdinary)) {
          return false;
        }
      }
    }
  }

  bool add_unread(Step& step, Work& work, std::size_t& allowance) const {
    Reading& reading = *work.reading;
    const std::size_t first = reading.state.length();
    std::size_t rows =
        std::min({work.unread(), options_.step_rows - step.tokens().size(), allowance});
    if (!reading.marks.empty()) {
      rows = std::min(rows, reading.marks.front() - first);
    }
    if (rows == 0) {
      return false;
    }
    const bool catches_up = rows == work.unread();
    const std::size_t output =
        step.add(reading.state, std::span(reading.tokens).subspan(first, rows),
                 catches_up ? Logits::kLast : Logits::kNone);
    work.output = catches_up ? std::optional(output) : std::nullopt;
    allowance -= rows;
    return true;
  }

  bool add_drafts(Step& step, Work& work) const {
    const SequenceState& certain = work.reading->state;
    const SequenceState& base = work.fork ? *work.fork : certain;
    const auto drafts = std::span(work.proposal->tokens).subspan(base.length() - certain.length());
    if (step.tokens().size() + drafts.size() > options_.step_rows) {
      return !step.tokens().empty();  // The next step may have room.
    }
    if (drafts.size() < kLongestBranch) {
      work.output = step.add_branch(base, drafts, {});
      return true;
    }
    if (!work.fork) {
      work.fork = certain;
    }
    work.output = step.add(*work.fork, drafts, Logits::kLast);
    return true;
  }

  void take_token(std::span<const float> logits, Work& work) const {
    const auto best = std::ranges::max_element(logits);
    if (options_.least_probability > 0) {
      double sum = 0;
      for (const float logit : logits) {
        sum += std::exp(logit - *best);
      }
      if (1 / sum < options_.least_probability) {
        work.is_done = true;
        return;
      }
    }
    Proposal& proposal = *work.proposal;
    proposal.tokens.push_back(static_cast<Token>(best - logits.begin()));
    work.is_done = proposal.tokens.size() >= std::min(proposal.most, options_.most_tokens);
  }

  Backend* model_;
  SimpleDraftOptions options_;
  std::size_t vocabulary_;  // The ids that both models have.
  PagePool pool_;
  PrefixCache kept_;
};

}  // namespace

std::unique_ptr<Drafter> make_simple_drafter(Backend& model, const SimpleDraftOptions& options) {
  return std::make_unique<SimpleDrafter>(model, options);
}

}  // namespace cairn
