#include "draft/speculator.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/error.h"
#include "program/backend.h"

namespace cairn {
namespace {

constexpr std::size_t kProbeDepth = 2;
// A free draft gives way to the model's only if it is much less likely to be right.
constexpr double kFreeAdvantage = 1.5;

// Without the controller, the offers take rows in turn.
std::vector<std::size_t> deepest_within(std::span<const ProfitController::Offer> offers,
                                        std::size_t rows) {
  std::vector<std::size_t> depths(offers.size());
  for (std::size_t depth = 0; depth < kMostDraftTokens; ++depth) {
    for (std::size_t index = 0; index < offers.size() && rows > 0; ++index) {
      if (depth < offers[index].survival.size()) {
        ++depths[index];
        --rows;
      }
    }
  }
  return depths;
}

}  // namespace

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Speculator::Speculator(const DraftOptions& options, Backend& target, PagePool& pool, Clock clock)
    : options_(options),
      clock_(std::move(clock)),
      vocabulary_size_(target.program().vocabulary_size),
      controller_(options.profit, options.least_tokens) {
  ensure(options.rows <= kMostDraftTokens, "a step's drafts are within their limit");
  for (const MakeDrafter& make : options.drafters) {
    drafters_.push_back({make(target, pool), Acceptance(options.profit.smoothing)});
    if (const Drafter& added = *drafters_.back().drafter;
        added.most_tokens() < options.least_tokens) {
      spdlog::warn("{} drafts at most {} tokens, so --spec-draft-n-min {} discards all its drafts",
                   added.name(), added.most_tokens(), options.least_tokens);
    }
    if (!drafters_.back().drafter->is_free()) {
      ensure(!model_, "one drafter has a model");
      model_ = drafters_.size() - 1;
    }
  }
}

DraftSubject Speculator::subject_for(const DraftStream& stream, std::size_t source) {
  DraftSubject subject = stream.subject;
  subject.memory = &stream.track->lanes[source].memory;
  return subject;
}

void Speculator::catch_up(const DraftStream& stream) {
  stream.track->lanes.resize(drafters_.size());
  stream.track->drafts.clear();
  for (std::size_t source = 0; source < drafters_.size(); ++source) {
    drafters_[source].acceptance.check(stream.track->lanes[source].guess, stream.subject.tokens);
  }
}

std::vector<std::vector<Token>> Speculator::ask(std::size_t source,
                                                std::span<const DraftStream> streams,
                                                std::span<const std::size_t> depths) {
  Source& asked = drafters_[source];
  std::vector<Proposal> proposals;
  std::vector<std::size_t> owners;
  for (std::size_t index = 0; index < streams.size(); ++index) {
    if (const std::size_t most = std::min(depths[index], asked.drafter->most_tokens()); most > 0) {
      proposals.push_back({subject_for(streams[index], source), most, {}});
      owners.push_back(index);
    }
  }
  std::vector<std::vector<Token>> drafts(streams.size());
  try {
    if (!proposals.empty()) {
      asked.drafter->propose(proposals);
    }
  } catch (const std::exception& error) {
    spdlog::log(std::exchange(asked.has_warned, true) ? spdlog::level::debug : spdlog::level::warn,
                "{} drafted nothing for a step: {}", asked.drafter->name(), error.what());
    return drafts;
  }
  for (std::size_t index = 0; index < proposals.size(); ++index) {
    if (timed_ && proposals[index].catches_up) {
      timed_->model_caught_up = true;
    }
    std::vector<Token>& tokens = proposals[index].tokens;
    tokens.resize(std::min(tokens.size(), proposals[index].most));
    // A draft model's vocabulary may be padded further than the target's.
    const auto is_foreign = [&](Token token) {
      return static_cast<std::size_t>(token) >= vocabulary_size_;
    };
    tokens.erase(std::ranges::find_if(tokens, is_foreign), tokens.end());
    drafts[owners[index]] = std::move(tokens);
  }
  return drafts;
}

double Speculator::first_chance(const DraftStream& stream, std::size_t source) const {
  return drafters_[source].acceptance.survival(stream.track->lanes[source].guess, 1).front();
}

// Every free drafter is asked in every step, since its guesses are how it is judged.
std::vector<Speculator::Choice> Speculator::choose_sources(std::span<const DraftStream> streams) {
  std::vector<Choice> choices(streams.size(), Choice{model_, {}, 0});
  std::vector<std::size_t> depths;
  for (const DraftStream& stream : streams) {
    depths.push_back(std::min(stream.most, kMostDraftTokens));
  }
  for (std::size_t source = 0; source < drafters_.size(); ++source) {
    if (source == model_) {
      continue;
    }
    std::vector<std::vector<Token>> drafts = ask(source, streams, depths);
    for (std::size_t index = 0; index < streams.size(); ++index) {
      const DraftStream& stream = streams[index];
      Guess& guess = stream.track->lanes[source].guess;
      if (drafts[index].size() < std::max<std::size_t>(options_.least_tokens, 1)) {
        continue;
      }
      if (!guess.is_open()) {
        drafters_[source].acceptance.begin(guess, drafts[index], stream.subject.tokens.size());
      }
      const bool gives_way =
          options_.profit.enabled && model_ &&
          kFreeAdvantage * first_chance(stream, source) < first_chance(stream, *model_);
      if (choices[index].source == model_ && !gives_way) {
        choices[index] = {source, std::move(drafts[index]), 0};
      }
    }
  }
  return choices;
}

void Speculator::choose_depths(std::span<const DraftStream> streams, std::size_t rows,
                               std::span<Choice> choices) {
  std::vector<ProfitController::Offer> offers(streams.size());
  for (std::size_t index = 0; index < streams.size(); ++index) {
    if (const std::optional<std::size_t> source = choices[index].source) {
      const Source& chosen = drafters_[*source];
      const std::size_t most = source == model_
                                   ? std::min(streams[index].most, chosen.drafter->most_tokens())
                                   : choices[index].tokens.size();
      offers[index] = {chosen.acceptance.survival(streams[index].track->lanes[*source].guess, most),
                       source == model_};
    }
  }
  const std::vector<std::size_t> depths =
      options_.profit.enabled ? controller_.choose(offers, rows) : deepest_within(offers, rows);
  for (std::size_t index = 0; index < streams.size(); ++index) {
    choices[index].depth = depths[index];
  }
}

void Speculator::ask_model(std::span<const DraftStream> streams, std::span<Choice> choices) {
  std::vector<std::size_t> depths;
  for (const Choice& choice : choices) {
    depths.push_back(choice.source == model_ ? choice.depth : 0);
  }
  if (timed_ && std::ranges::max(depths) == 0 && controller_.may_probe()) {
    timed_->probes = true;
    const std::size_t probed = steps_ % streams.size();
    depths[probed] = choices[probed].depth == 0 ? std::min(kProbeDepth, streams[probed].most) : 0;
  }
  const double start = now();
  std::vector<std::vector<Token>> drafts = ask(*model_, streams, depths);
  if (timed_) {
    timed_->model_depth = std::ranges::max(depths);
    timed_->model_time = now() - start;
  }
  for (std::size_t index = 0; index < streams.size(); ++index) {
    if (!drafts[index].empty()) {
      drafters_[*model_].acceptance.begin(streams[index].track->lanes[*model_].guess, drafts[index],
                                          streams[index].subject.tokens.size());
    }
    if (choices[index].source == model_) {
      choices[index].tokens = std::move(drafts[index]);
    }
  }
}

void Speculator::draft(std::span<const DraftStream> streams, std::size_t rows,
                       bool beside_prompts) {
  ++steps_;
  timed_.reset();
  std::size_t tokens = 0;
  for (const DraftStream& stream : streams) {
    catch_up(stream);
    tokens += stream.subject.tokens.size();
  }
  if (streams.empty() || (options_.profit.enabled && beside_prompts)) {
    return;
  }
  if (options_.profit.enabled) {
    controller_.begin(streams.size(), tokens);
    timed_.emplace();
  }
  std::vector<Choice> choices = choose_sources(streams);
  choose_depths(streams, std::min(rows, options_.rows), choices);
  if (model_) {
    ask_model(streams, choices);
  }
  for (std::size_t index = 0; index < streams.size(); ++index) {
    const auto& [source, proposed, most] = choices[index];
    const std::size_t depth = std::min(most, proposed.size());
    if (!source || depth < std::max<std::size_t>(options_.least_tokens, 1)) {
      continue;
    }
    DraftTrack& track = *streams[index].track;
    DraftTrack::Lane& lane = track.lanes[*source];
    if (const std::size_t length = streams[index].subject.tokens.size();
        lane.guess.start < length) {
      drafters_[*source].acceptance.begin(lane.guess, proposed, length);
    }
    track.drafts = proposed;
    track.drafts.resize(depth);
  }
}

void Speculator::observe(std::size_t drafts, std::size_t accepted, double seconds) {
  if (std::optional<ProfitController::Outcome> outcome = std::exchange(timed_, std::nullopt)) {
    outcome->drafts = drafts;
    outcome->accepted = accepted;
    outcome->step_time = seconds;
    controller_.end(*outcome);
  }
}

void Speculator::leave(const DraftStream& stream) {
  try {
    catch_up(stream);
    for (std::size_t source = 0; source < drafters_.size(); ++source) {
      drafters_[source].drafter->leave(subject_for(stream, source));
    }
  } catch (const std::exception& error) {
    spdlog::debug("a drafter kept nothing of a request: {}", error.what());
  }
  *stream.track = {};
}

}  // namespace cairn
