#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/token.h"
#include "engine/call_finder.h"
#include "engine/reasoning_options.h"
#include "prefix/cache_report.h"
#include "prefix/cache_request.h"
#include "text/logits.h"
#include "text/sampling_options.h"

namespace cairn {

// What to generate.
struct Request {
  static constexpr std::size_t kNoLimit = std::numeric_limits<std::size_t>::max();

  std::vector<Token> prompt;
  SamplingOptions sampling;
  std::size_t max_tokens = kNoLimit;  // 0 reads the prompt and computes no logits.
  // These and a grammar apply to the answer, not to reasoning before it.
  std::vector<std::string> stop_strings;
  ReasoningOptions reasoning;
  // Set if the output may have tool calls, which no stop string cuts.
  std::function<std::unique_ptr<CallFinder>()> make_call_finder;
  std::vector<Token> shown_tokens;  // Control tokens to keep in the text, beside reasoning tags.
  // When set, each token comes with its log-probability and this many of the highest.
  std::optional<std::size_t> top_logprobs;
  // When set, it generates nothing: its answer is these logits after the prompt.
  std::optional<Readout> readout;
  CacheRequest cache;
  // The number under which Engine::save_slot will find this conversation; unset for the first idle
  // one. It has no effect on what is reused.
  std::optional<std::size_t> slot;
  std::size_t most_drafts = kNoLimit;  // In one step, within the engine's own limit.
};

enum class StopReason { kEndToken, kStopString, kMaxTokens, kContextFull, kLoop };

struct Timings {
  using Milliseconds = std::chrono::duration<double, std::milli>;

  std::size_t prompt_tokens = 0;  // Cached ones included.
  std::size_t cached_tokens = 0;
  std::size_t generated_tokens = 0;  // An end token included.
  std::size_t cache_bytes = 0;       // What its sequence holds, shared or not.
  Milliseconds prompt_time{};        // From leaving the queue to the first token.
  Milliseconds generation_time{};    // From the first token to the last.
  // Of the generated ones, tags included. Unset for a request without reasoning tags.
  std::optional<std::size_t> reasoning_tokens;
  CacheReport cache;
  std::size_t slot = 0;
  std::size_t batch = 0;  // How many requests took part in its last step.
  bool has_drafter = false;
  std::size_t drafted_tokens = 0;
  std::size_t accepted_tokens = 0;  // Of those.

  std::size_t computed_prompt_tokens() const { return prompt_tokens - cached_tokens; }
  std::size_t visible_tokens() const { return generated_tokens - reasoning_tokens.value_or(0); }
  // The first token comes with the prompt, so it takes no decode step.
  std::size_t decode_steps() const { return generated_tokens > 0 ? generated_tokens - 1 : 0; }
  double prompt_per_second() const { return rate(computed_prompt_tokens(), prompt_time); }
  double generated_per_second() const { return rate(decode_steps(), generation_time); }
  // For logs.
  std::string summary() const {
    const std::string drafts =
        fmt::format(", {} of {} drafted tokens accepted", accepted_tokens, drafted_tokens);
    return fmt::format("{} tokens cached, {} read at {:.1f}/s, {} written at {:.1f}/s{}",
                       cached_tokens, computed_prompt_tokens(), prompt_per_second(),
                       generated_tokens, generated_per_second(), drafted_tokens > 0 ? drafts : "");
  }

 private:
  static double rate(std::size_t count, Milliseconds time) {
    return time.count() > 0 ? 1000 * static_cast<double>(count) / time.count() : 0;
  }
};

// An answer, or the part of one that is new since the last part.
struct Answer {
  std::vector<Token> tokens;
  std::vector<Logprobs> logprobs;  // One for each token, if asked for.
  std::string text;                // Whole characters, reasoning too, without a stop string.
  Timings timings;                 // Of the whole request so far.
  std::optional<StopReason> stop;  // Set in the last part.
  std::string stop_string;
  std::optional<LoopReport> loop;  // Set in every part once the guard has been triggered.
  std::optional<Scores> scores;    // For Request::readout.
};

// The kContextOverflow error. Agents recognise its wording and then shorten their history.
class ContextOverflow : public Error {
 public:
  ContextOverflow(std::size_t prompt_tokens, std::size_t context)
      : Error(ErrorCode::kContextOverflow,
              fmt::format("request ({0} tokens) exceeds the available context size ({1} tokens). "
                          "This model's maximum context length is {1} tokens. Shorten the prompt, "
                          "or raise -c.",
                          prompt_tokens, context)),
        prompt_tokens_(prompt_tokens),
        context_(context) {}

  std::size_t prompt_tokens() const { return prompt_tokens_; }
  std::size_t context() const { return context_; }

 private:
  std::size_t prompt_tokens_;
  std::size_t context_;
};

}  // namespace cairn
