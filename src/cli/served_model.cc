#include "cli/served_model.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <utility>

#include "cli/cache_summary.h"
#include "cli/draft_flags.h"
#include "cli/memory_budget.h"
#include "cli/prefix_flags.h"
#include "server/anthropic_routes.h"
#include "server/cache_route.h"
#include "server/metrics_route.h"
#include "server/responses_routes.h"
#include "server/systemone_routes.h"

namespace cairn {
namespace {

BudgetParts budget_parts(const ModelOptions& options, const LoadedModel& model) {
  const MemoryBudget budget(options, model.file, model.program, model.offload);
  BudgetParts parts;
  for (const MemoryPart& part : budget.parts(model.engine_options)) {
    parts.emplace_back(part.name, part.bytes);
  }
  return parts;
}

}  // namespace

void add_served_model_flags(Flags& flags, ServedModelOptions& options) {
  bool& prefill = options.generation.chat.prefill_assistant;
  flags.group("Server");
  flags.add({"-a,--alias", "The model's name in the API (default: its file's)", "LLAMA_ARG_ALIAS"},
            "NAME", options.alias);
  flags.add_switch({"--prefill-assistant",
                    "on or off: continue a final assistant message "
                    "(default: on)",
                    "LLAMA_ARG_PREFILL_ASSISTANT"},
                   prefill);
  flags.add_switch({"--no-prefill-assistant", "", "LLAMA_ARG_NO_PREFILL_ASSISTANT"},
                   [&](const std::string& value) { prefill = !parse_bool(value); });
  flags.add_switch(
      {"--metrics", "Answer GET /metrics, for Prometheus", "LLAMA_ARG_ENDPOINT_METRICS"},
      options.metrics);
  options.disk.add_to(flags);
  add_model_flags(flags, options.model);
  add_draft_flags(flags, options.drafts, options.model);
  add_prefix_flags(flags, options.model.prefix, options.generation);
  add_generation_flags(flags, options.generation);
  add_decision_flags(flags, options.decisions);
}

ServedModel::ServedModel(ServedModelOptions options)
    : options_(std::move(options)),
      model_(options_.model, options_.drafts,
             std::bind_front(&DiskFlags::make_store, &options_.disk)),
      chat_(options_.generation.chat, model_.file.metadata(), model_.tokenizer),
      service_{.file = model_.file,
               .program = model_.program,
               .tokenizer = model_.tokenizer,
               .chat = chat_,
               .engine = model_.engine,
               .offload = model_.offload,
               .model_name =
                   options_.alias.empty() ? model_.file.path().filename().string() : options_.alias,
               .defaults = options_.generation.defaults(model_.file.metadata(), model_.tokenizer),
               .reasoning_format = options_.generation.reasoning_format} {
  add_routes();
  log_summary();
}

void ServedModel::add_routes() {
  add_openai_routes(service_, routes_);
  add_responses_routes(service_, routes_);
  add_anthropic_routes(service_, routes_);
  add_llama_routes(service_, routes_);
  add_metrics_route(service_, options_.metrics, routes_);
  add_cache_route(service_, budget_parts(options_.model, model_), routes_);
  add_systemone_routes(service_, options_.decisions, routes_);
  add_slot_routes(service_,
                  options_.disk.slot_options(model_.file, *model_.backend, model_.cache_layout(),
                                             model_.engine_options.context),
                  routes_);
}

void ServedModel::log_summary() const {
  spdlog::info("{} on {}: a context of {} tokens, {} requests at once", model_.program.architecture,
               model_.backend->description(), model_.engine_options.context,
               model_.engine_options.parallel);
  warn_of_foreign_calibration(options_.decisions, model_.file.path().filename().string());
  log_cache(model_.program, model_.cache_layout());
  if (const DraftOptions& drafting = model_.engine_options.drafting; drafting.most_rows() > 0) {
    spdlog::info("drafting with {}, up to {} tokens a step{}", fmt::join(drafting.names, ", "),
                 drafting.rows, drafting.profit.enabled ? ", as far as it pays" : "");
  }
  spdlog::info("memory: {}",
               MemoryBudget(options_.model, model_.file, model_.program, model_.offload)
                   .describe(model_.engine_options));
}

}  // namespace cairn
