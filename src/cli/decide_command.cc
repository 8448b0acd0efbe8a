#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include "chat/chat_prompter.h"
#include "chat/decisions/decision.h"
#include "cli/commands.h"
#include "cli/decide/engine_plan.h"
#include "cli/decide/provenance.h"
#include "cli/decide/scoring.h"
#include "cli/decision_flags.h"
#include "cli/load_backend.h"
#include "cli/time_left.h"

namespace cairn {
namespace {

void warn_of_low_mass(const ScoringTotals& totals) {
  if (totals.low_mass > 0) {
    spdlog::warn(
        "in {} of the {} decisions that were checked, the options held under {:.0f}% of the "
        "model's probability. Such answers mean little; try a larger model or other wording",
        totals.low_mass, totals.weighed, 100 * Decision::kLowMass);
  }
}

}  // namespace

void run_decide(Arguments arguments) {
  const std::optional<DecideOptions> parsed = parse_decide_options(arguments);
  if (!parsed) {
    return;
  }
  const DecideOptions& options = *parsed;
  const DecideInput input(options.input);

  // The prompts decide the engine's size, so the model is loaded in two stages.
  const ModelFile file(resolve_model(options.model.source));
  warn_of_foreign_calibration(options.decision, file.path().filename().string());
  const Program program = load_program(file, options.model.rope);
  const Tokenizer tokenizer(file.metadata());
  const ChatPrompter chat({.source = options.chat_template, .thinking = false}, file.metadata(),
                          tokenizer);
  const DecisionEncoder encoder(tokenizer, chat.source(), options.decision.prompt,
                                options.decision.orders);
  const std::size_t most_tokens =
      options.model.context > 0 ? options.model.context : program.trained_context;
  const TimeLeft checking;
  const TokenCounts counts = check_prompts(input, encoder, options.decision.orders, most_tokens);
  const double check_seconds = checking.seconds_spent();
  if (options.check_only) {
    fmt::print("rows: {}\nstates: {}\nstate tokens: {}\nquestion tokens: {}\nlongest prompt: {}\n",
               input.size(), input.groups().size(), counts.in_states, counts.in_suffixes,
               counts.longest_prompt);
    return;
  }

  const std::string digest = model_sha256(file);
  const LoadedBackend loaded =
      load_backend(options.model, file, program, [&](const ModelOptions& model) {
        return plan_decide_engine(options, model, counts, file, program);
      });
  const EngineOptions& plan = loaded.plan.engine;
  Engine engine(*loaded.backend, tokenizer, plan);
  const Json model = describe_model(options, file, digest, loaded, most_tokens);
  ResultFile results(options.output, options.existing,
                     identify_run(options, input, digest, plan.cache), input.size());
  spdlog::info("{} on {}: {} mode, a context of {} tokens, up to {} at once", program.architecture,
               loaded.backend->description(), name_of(options.mode), plan.context, plan.parallel);

  const TimeLeft scoring;
  const ScoringTotals totals =
      score_missing_rows({options, input, encoder, model, engine, results});
  warn_of_low_mass(totals);
  if (results.size() < input.size()) {
    fail(ErrorCode::kIo, "stopped with {} of {} results in {}; run it again with --resume",
         results.size(), input.size(), options.output);
  }
  results.finish();
  fmt::print("scored {} of {} decisions in {:.3f} s, reading {} tokens\n", totals.decisions,
             input.size(), check_seconds + scoring.seconds_spent(), totals.computed_tokens);
}

}  // namespace cairn
