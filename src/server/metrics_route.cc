#include "server/metrics_route.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "server/error_response.h"

namespace cairn {
namespace {

class Page {
 public:
  void counter(std::string_view name, auto value, std::string_view help) {
    describe(name, "counter", help);
    text_ += fmt::format("{} {}\n", name, value);
  }

  void gauge(std::string_view name, auto value, std::string_view help) {
    describe(name, "gauge", help);
    text_ += fmt::format("{} {}\n", name, value);
  }

  // One series for each index, which is its `label`.
  void counters(std::string_view name, std::string_view label, std::span<const std::size_t> values,
                std::string_view help) {
    describe(name, "counter", help);
    for (std::size_t index = 0; index < values.size(); ++index) {
      text_ += fmt::format("{}{{{}=\"{}\"}} {}\n", name, label, index, values[index]);
    }
  }

  void histogram(std::string_view name, const Histogram& values, std::string_view help) {
    describe(name, "histogram", help);
    for (std::size_t index = 0; index < Histogram::kBounds.size(); ++index) {
      text_ += fmt::format("{}_bucket{{le=\"{}\"}} {}\n", name, Histogram::kBounds[index],
                           values.at_most[index]);
    }
    text_ += fmt::format("{0}_bucket{{le=\"+Inf\"}} {1}\n{0}_sum {2}\n{0}_count {1}\n", name,
                         values.count, values.sum);
  }

  const std::string& text() const { return text_; }

 private:
  void describe(std::string_view name, std::string_view type, std::string_view help) {
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  }

  std::string text_;
};

double ratio(std::size_t count, double whole) {
  return whole > 0 ? static_cast<double>(count) / whole : 0;
}

void add_finished_requests(const RequestTotals& totals, Page& page) {
  const Histogram& gaps = totals.between_tokens;
  page.counter("llamacpp:prompt_tokens_total", totals.computed_prompt_tokens,
               "Prompt tokens computed.");
  page.counter("llamacpp:prompt_tokens_cached_total", totals.cached_tokens,
               "Prompt tokens reused.");
  page.counter("llamacpp:prompt_seconds_total", totals.prompt_time.count(),
               "Time that requests spent on their prompts.");
  page.counter("llamacpp:tokens_predicted_total", totals.generated_tokens, "Tokens generated.");
  page.counter("llamacpp:tokens_predicted_seconds_total", gaps.sum,
               "Time that requests spent between their first token and their last.");
  // llama-server's is a counter, but strict parsers drop a page whose counter lacks "_total".
  page.gauge("llamacpp:n_tokens_max", totals.longest_sequence,
             "The longest prompt with its answer.");
  page.gauge("llamacpp:prompt_tokens_seconds",
             ratio(totals.computed_prompt_tokens, totals.prompt_time.count()),
             "Prompt tokens a second for one request, since the start.");
  page.gauge("llamacpp:predicted_tokens_seconds", ratio(gaps.count, gaps.sum),
             "Generated tokens a second for one request, since the start.");
  page.histogram("cairn:queue_seconds", totals.queue, "Time in the queue.");
  page.histogram("cairn:time_to_first_token_seconds", totals.first_token,
                 "From a request's first byte to its first token.");
  page.histogram("cairn:time_between_tokens_seconds", gaps,
                 "Gaps between tokens, each as its request's mean.");
  page.histogram("cairn:request_seconds", totals.whole,
                 "From a request's first byte to the end of its answer.");
}

void add_scheduler(const EngineStatus& status, Page& page) {
  page.counter("llamacpp:n_decode_total", status.steps, "Steps of the model.");
  page.gauge(
      "llamacpp:n_busy_slots_per_decode",
      ratio(status.generated_tokens - std::min(status.generated_tokens, status.accepted_tokens),
            static_cast<double>(status.steps)),
      "Requests that get a token in the mean step.");
  page.gauge("llamacpp:requests_processing", status.running, "Requests running.");
  page.gauge("llamacpp:requests_deferred", status.waiting, "Requests in the queue.");
  page.counter("cairn:requests_finished_total", status.finished, "Sequences that finished.");
  page.counter("cairn:requests_cancelled_total", status.cancelled, "Sequences abandoned.");
  page.counter("cairn:requests_failed_total", status.failed, "Sequences that failed.");
  page.gauge("cairn:cache_used_bytes", status.used_bytes,
             "Memory of running requests and cached states.");
  page.gauge("cairn:cache_budget_bytes", status.budget_bytes, "The most that they may take.");
}

void add_speculation(const EngineStatus& status, const DraftOptions& drafting, Page& page) {
  page.counter("llamacpp:spec_decode_num_drafts_total", status.drafts, "Drafts verified.");
  page.counter("llamacpp:spec_decode_num_draft_tokens_total", status.drafted_tokens,
               "Tokens in those drafts.");
  page.counter("llamacpp:spec_decode_num_accepted_tokens_total", status.accepted_tokens,
               "Drafted tokens that the model agreed with.");
  if (drafting.most_rows() > 0) {
    page.counters("llamacpp:spec_decode_num_accepted_tokens_per_pos_total", "position",
                  std::span(status.accepted_by_position).first(drafting.most_rows()),
                  "The same, by their place in the draft.");
  }
}

void add_prefix_cache(const EngineStatus& status, Page& page) {
  const PrefixCounters& prefix = status.prefix;
  SaveCounters saves;
  for (const SaveCounters& kind :
       {prefix.checkpoints, prefix.hints, prefix.junctions, prefix.replays}) {
    saves.saved += kind.saved;
    saves.failed += kind.failed;
  }
  const std::size_t rejections = status.store ? status.store->rejections : 0;
  page.counter("llamacpp:prompt_cache_admission_attempts_total", saves.saved + saves.failed,
               "States offered to the cache.");
  page.counter("llamacpp:prompt_cache_admission_successes_total", saves.saved, "States saved.");
  page.counter("llamacpp:prompt_cache_admission_failures_total", saves.failed, "States not saved.");
  page.counter("llamacpp:prompt_cache_restore_attempts_total", prefix.hits + rejections,
               "States that requests set out to reuse.");
  page.counter("llamacpp:prompt_cache_restore_successes_total", prefix.hits, "States reused.");
  page.counter("llamacpp:prompt_cache_restore_failures_total", rejections,
               "States on disk that failed their checks.");
  page.gauge("llamacpp:prompt_cache_accounted_bytes", prefix.bytes, "Memory of cached states.");
}

void add_experts(const SplitStatus& split, Page& page) {
  const ExpertCounters& experts = split.experts;
  page.gauge("cairn:experts_bytes", experts.bytes, "Memory of the experts that are kept.");
  page.gauge("cairn:experts_capacity_bytes", experts.capacity_bytes,
             "The most that they may take now.");
  page.counter("cairn:experts_hits_total", experts.hits, "Experts that steps found in memory.");
  page.counter("cairn:experts_misses_total", experts.misses, "Experts that steps read from disk.");
  page.counter("cairn:experts_read_bytes_total", experts.read_bytes, "Bytes of those.");
  page.counter("cairn:experts_read_seconds_total", experts.read_seconds,
               "Time in which experts were being read or repacked.");
  page.counter("cairn:experts_wait_seconds_total", experts.wait_seconds,
               "Time in which steps waited for that.");
  page.counter("cairn:experts_states_given_up_total", split.states_given_up,
               "Cached states evicted because experts would save more time.");
}

// BeeLlama's tails can fall short. Here no sequence runs without its whole tail.
void add_tails(const Service& service, Page& page) {
  const CacheLayout layout = service.engine.options().layout(service.program.state);
  std::size_t tokens = 0;
  std::size_t groups = 0;
  for (const SlotStatus& slot : service.engine.slots()) {
    for (const PageGroup& group : layout.own_groups()) {
      tokens += std::min(group.effective_tail, slot.tokens);
      groups += group.effective_tail > 0 && slot.tokens > 0 ? 1 : 0;
    }
  }
  page.gauge("llamacpp:kv_tail_requested_tokens", tokens, "Tokens in the slots' exact tails.");
  page.gauge("llamacpp:kv_tail_exact_tokens", tokens, "The same: a tail is always whole.");
  page.gauge("llamacpp:kv_tail_complete_groups", groups, "The slots' groups with an exact tail.");
  for (const char* name : {"llamacpp:kv_tail_partial_groups", "llamacpp:kv_tail_none_groups",
                           "llamacpp:kv_tail_degraded_sequences"}) {
    page.gauge(name, 0, "Always 0: a tail is always whole.");
  }
}

RouteResponse report_metrics(const Service& service, bool enabled, const RouteRequest& /*http*/) {
  if (!enabled) {
    throw Refusal(501, "/metrics is off; start the server with --metrics");
  }
  const EngineStatus status = service.engine.status();
  Page page;
  add_finished_requests(service.metrics->totals(), page);
  add_scheduler(status, page);
  add_speculation(status, service.engine.options().drafting, page);
  add_prefix_cache(status, page);
  if (status.split) {
    add_experts(*status.split, page);
  }
  add_tails(service, page);
  return {.body = page.text(),
          .headers = {{"Process-Start-Time-Unix", std::to_string(service.started)}},
          .body_type = "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace

void add_metrics_route(const Service& service, bool enabled, std::vector<Route>& routes) {
  routes.push_back(
      {"GET", "/metrics", std::bind_front(report_metrics, std::cref(service), enabled)});
}

}  // namespace cairn
