#include "server/systemone_routes.h"

#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>

#include "server/decision_turns.h"
#include "server/error_response.h"
#include "server/request_fields.h"
#include "server/systemone_format.h"

namespace cairn {
namespace {

using Clock = std::chrono::steady_clock;

// Each branch holds its whole prompt while it waits. This many tokens take 32 MiB.
constexpr std::size_t kMostQueuedTokens = std::size_t{8} << 20;

// The state counts once.
std::size_t distinct_tokens(std::span<const EncodedQuestion> questions) {
  std::size_t trunk = 0;
  std::size_t own = 0;
  for (const EncodedQuestion& question : questions) {
    for (const Branch& branch : question.branches) {
      trunk = std::max(trunk, branch.trunk);
      own += branch.tokens.size() - branch.trunk;
    }
  }
  return trunk + own;
}

std::size_t computed_tokens(std::span<const Decision> decisions) {
  std::size_t count = 0;
  for (const Decision& decision : decisions) {
    for (const Timings& timings : decision.timings) {
      count += timings.computed_prompt_tokens();
    }
  }
  return count;
}

std::optional<std::string> low_mass_warning(std::span<const Decision> decisions) {
  const auto low = std::ranges::find_if(decisions, &Decision::has_low_mass);
  if (low == decisions.end()) {
    return std::nullopt;
  }
  return fmt::format(
      "the options of question {} hold only {:.1f}% of the model's probability, so its answer "
      "means little; try a larger model or another --decision-prompt",
      low - decisions.begin() + 1, 100 * *low->option_mass);
}

// This API words every fault in a request as 422.
RouteResponse refusal(const std::exception_ptr& failure) {
  RouteResponse response = error_response(failure);
  if (response.status == 400) {
    Json body = Json::parse(response.body);
    body["error"]["code"] = response.status = 422;
    response.body = json_text(body);
  }
  return response;
}

class SystemOne {
 public:
  SystemOne(const Service& service, DecisionSettings settings)
      : service_(&service), settings_(std::move(settings)) {}

  RouteResponse handle(const RouteRequest& http) {
    RouteResponse response;
    try {
      response = decide(http);
    } catch (const std::exception&) {
      response = refusal(std::current_exception());
    }
    response.headers["x-typesafe-request-id"] = http.id;
    return response;
  }

 private:
  RouteResponse decide(const RouteRequest& http) {
    const Clock::time_point start = Clock::now();
    const Json body = parse_json_object(http.body);
    const JsonFields fields(body);
    const Content state = read_systemone_state(body);
    const SystemOneQuestions asked(fields);
    const ScoringOptions options = read_scoring_options(fields);

    const std::vector<EncodedQuestion> questions = encoder().encode(
        state, asked.questions(), {service_->engine.options().context, kMostQueuedTokens});
    const std::vector<Decision> decisions =
        decide_in_turns(service_->engine, questions, options, http.is_abandoned);

    const std::size_t input = distinct_tokens(questions);
    const std::size_t computed = computed_tokens(decisions);
    const std::size_t cached = input - std::min(input, computed);
    const double milliseconds = Timings::Milliseconds(Clock::now() - start).count();
    spdlog::info("{} decisions in {:.0f} ms; {} tokens cached, {} read", decisions.size(),
                 milliseconds, cached, computed);
    Timings timings;
    timings.prompt_tokens = cached + computed;
    timings.cached_tokens = cached;
    timings.prompt_time = Timings::Milliseconds(milliseconds);
    service_->metrics->record(timings, {.whole = Clock::now() - http.arrived});
    service_->reuse->record(timings);
    Json reply = {
        {"model", service_->model_name},
        {"answers", asked.answers(decisions)},
        {"usage", {{"input_tokens", input}, {"output_tokens", 0}}},
        {"prompt_version", settings_.prompt.version()},
        {"timings", {{"cache_n", cached}, {"prompt_n", computed}, {"prompt_ms", milliseconds}}}};
    if (const std::optional<std::string> warning = low_mass_warning(decisions)) {
      spdlog::warn("{}", *warning);
      reply["warning"] = *warning;
    }
    return {.body = json_text(reply)};
  }

  ScoringOptions read_scoring_options(const JsonFields& fields) const {
    Request request = service_->defaults;
    read_cache_fields(fields, request);
    const bool wants_mass = fields.boolean("option_mass", false);
    return {.temperature = settings_.temperature(),
            .mass = wants_mass ? MassReadout::kEveryQuestion : MassReadout::kFirstQuestion,
            .use_cache = request.cache.enabled,
            .salt = request.cache.salt};
  }

  // Made on first use, so that a template which cannot render a decision still serves chat.
  const DecisionEncoder& encoder() {
    const std::scoped_lock lock(mutex_);
    if (!encoder_) {
      encoder_.emplace(service_->tokenizer, service_->chat.source(), settings_.prompt,
                       settings_.orders);
    }
    return *encoder_;
  }

  const Service* service_;
  DecisionSettings settings_;
  std::mutex mutex_;
  std::optional<DecisionEncoder> encoder_;
};

}  // namespace

void add_systemone_routes(const Service& service, const DecisionSettings& settings,
                          std::vector<Route>& routes) {
  const auto system_one = std::make_shared<SystemOne>(service, settings);
  routes.push_back({"POST", "/v1/systemone", std::bind_front(&SystemOne::handle, system_one)});
}

}  // namespace cairn
