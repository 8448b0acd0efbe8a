#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "base/process.h"
#include "base/terminal.h"
#include "cli/cache_plan.h"
#include "cli/cache_summary.h"
#include "cli/commands.h"
#include "cli/load_backend.h"
#include "cli/output_files.h"
#include "cli/progress_bar.h"
#include "cli/text_file.h"
#include "cli/time_left.h"
#include "cli/tune_report.h"
#include "engine/vocabulary_check.h"
#include "quality/ladder_chart.h"
#include "quality/sample_text.h"
#include "quality/scorer.h"
#include "quality/widths.h"
#include "text/printable.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kUsualContext = 2048;

struct TuneOptions {
  ModelOptions model;
  std::string text_path;
  std::string plan_path;
  std::optional<CacheSettings> given_cache;  // Perhaps from the plan that is the default output.
  double limit = 0.01;
  std::size_t most_runs = 24;
  std::size_t chunks = 3;
};

// A context in which every scored token reads some of its keys from records.
std::size_t choose_context(const ModelOptions& options, const Program& program) {
  const WidthSlots slots(program.state, {options.cache});
  if (slots.size() == 0) {
    fail(ErrorCode::kUnsupported,
         "there is nothing to tune: compressing needs attention heads of a size that 32 divides, "
         "and a tail shorter than their window");
  }
  CacheSettings narrowest = options.cache;
  narrowest.layers = slots.types(slots.uniform(0));
  const CacheLayout layout(program.state, narrowest);
  std::size_t exact = 0;
  for (const PageGroup& group : layout.own_groups()) {
    exact = std::max(exact, group.tail() + (group.has_sink ? kPageTokens : 0));
  }
  const std::size_t usual = std::min(std::max(kUsualContext, 4 * exact), program.trained_context);
  const std::size_t context = options.context > 0 ? options.context : usual;
  const std::size_t least = std::max(2 * exact, kPageTokens);
  if (context < least) {
    fail(ErrorCode::kInvalidArgument,
         "a context of {} tokens is too short to judge a cache that keeps {} of them exact; give "
         "-c {} or more{}",
         context, exact, least, options.cache.tail_tokens > 0 ? ", or a shorter tail" : "");
  }
  return context;
}

// A slip in -o must cost no file of the user's. `is_own` may throw instead of saying no.
void check_replaceable(const fs::path& path, std::string_view kind, const auto& is_own) {
  try {
    if (!fs::exists(path) || (fs::is_regular_file(path) && (fs::is_empty(path) || is_own()))) {
      return;
    }
  } catch (const Error& error) {
    spdlog::debug("{}", error.what());
  }
  fail(ErrorCode::kIo, "{} exists and is not a {}; remove it or choose another -o", path.string(),
       kind);
}

void check_outputs(const fs::path& plan, const fs::path& chart) {
  if (plan == chart || !plan.has_filename()) {
    fail(ErrorCode::kInvalidArgument, "-o names the plan's file, as in plan.json; got {}",
         plan.string());
  }
  check_replaceable(plan, "cache plan", [&] { return !read_cache_plan(plan).layers.empty(); });
  check_replaceable(chart, "chart from tune",
                    [&] { return is_ladder_chart(read_text_file(chart)); });
}

// No flag names the chart or the default plan, so Flags cannot check them.
void refuse_inputs_as_outputs(const TuneOptions& options, const fs::path& chart) {
  refuse_same_file({"-f", options.text_path}, {"the chart", chart.string()});
  refuse_same_file({"-f", options.text_path}, {"the plan", options.plan_path});
  if (options.given_cache && fs::exists(options.plan_path) && !fs::is_empty(options.plan_path) &&
      read_cache_plan(options.plan_path) == *options.given_cache) {
    fail(ErrorCode::kInvalidArgument,
         "{} is the plan that this run was given; name another file with -o", options.plan_path);
  }
}

std::string shell_word(const std::string& text) {
  const bool plain = std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '/' || letter == '-' ||
           letter == '_';
  });
  std::string quoted;
  for (const char letter : text) {
    quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return plain ? text : "'" + quoted + "'";
}

// Runs the model over one corpus: first with the F16 cache, then with each trial's.
class Meter {
 public:
  Meter(const TuneOptions& options, LoadedBackend loaded, std::optional<Token> leading,
        const Program& program, const Corpus& corpus)
      : options_(&options),
        loaded_(std::move(loaded)),
        leading_(leading),
        program_(&program),
        corpus_(&corpus) {
    // Beside the plan, since the temporary folder is often memory.
    const fs::path path = fmt::format("{}.{}.kld", options.plan_path, process_id());
    BaseWriter writer(path, corpus, program.vocabulary_size);
    const Statistics exact = run("f16 base", {}, {.save = &writer});
    base_.emplace(path, program.vocabulary_size);
    // The reader keeps it open, so it goes however the process ends.
    fs::remove(path);
    spdlog::info("f16 base: perplexity {:.4f} over {} tokens; at most {} left",
                 exact.perplexity().value, corpus.scored(), time_left());
  }

  double measure(const Trial& trial) {
    CacheSettings settings = options_->model.cache;
    settings.layers = trial.layers;
    const std::string name =
        fmt::format("run {} of at most {}", spreads_.size(), options_->most_runs);
    const Statistics statistics = run(name, settings, {.base = &*base_});
    const auto [mean, error] = statistics.divergence();
    spreads_.push_back({error, statistics.divergence_quantile(0.999)});
    const bool uniform = trial.kind == TrialKind::kUniform;
    const char* purpose = trial.kind == TrialKind::kProbe ? "probe" : "mixed";
    spdlog::info("{}: {}, mean KLD {:.6f}; at most {} left", name,
                 uniform ? name_types(settings) : purpose, mean, time_left());
    return mean;
  }

  // One for each trial, the base first.
  const std::vector<TrialSpread>& spreads() const { return spreads_; }

 private:
  Statistics run(const std::string& name, const CacheSettings& settings, ScoringRun scoring) {
    ProgressBar bar;
    // The bar counts the bytes of the base that a run writes or reads. A log gets a line a run.
    const std::size_t bytes =
        corpus_->scored() * base_row_words(program_->vocabulary_size) * sizeof(std::uint16_t);
    if (is_terminal(stderr)) {
      scoring.after_step = [&](double fraction) {
        bar.progress(name, static_cast<std::size_t>(fraction * static_cast<double>(bytes)), bytes);
      };
    }
    ModelPlan& plan = loaded_.plan;
    // A device's back end serves one cache layout. The placement stays, so that runs compare.
    if (std::exchange(plan.engine.cache, settings) != settings && !plan.offload.on_cpu()) {
      loaded_.backend.reset();
      loaded_.backend = make_backend(plan, *program_, options_->model.cpu);
    }
    Scorer scorer(*loaded_.backend, leading_, plan.engine.step_rows, options_->model.cpu.threads);
    return scorer.run(*corpus_, plan.engine.layout(program_->state), scoring);
  }

  std::string time_left() const {
    const auto done = static_cast<double>(spreads_.size());
    return time_.estimate(done, static_cast<double>(options_->most_runs + 1) - done);
  }

  const TuneOptions* options_;
  LoadedBackend loaded_;
  std::optional<Token> leading_;
  const Program* program_;
  const Corpus* corpus_;
  std::optional<BaseReader> base_;
  std::vector<TrialSpread> spreads_ = {TrialSpread()};
  TimeLeft time_;
};

Corpus write_own_text(Backend& backend, const Tokenizer& tokenizer, const EngineOptions& plan,
                      std::size_t chunks) {
  spdlog::info("the model is writing {} x {} tokens to measure on; -f gives it a text instead",
               chunks, plan.context);
  // Unless they are pinned, streamed experts have all of the cache but one sequence's part.
  const bool has_room = !plan.streams_experts || plan.pinned_expert_bytes;
  const std::size_t together =
      std::clamp<std::size_t>(plan.cache_bytes / plan.bytes_needed(backend.program().state), 1,
                              has_room ? plan.parallel : 1);
  const TimeLeft time;
  double next_log = 10;
  return write_sample_text(backend, tokenizer, plan.context, chunks, together, [&](double done) {
    if (time.seconds_spent() >= next_log) {
      next_log = time.seconds_spent() + 30;
      spdlog::info("{:.0f}% written, about {} left", 100 * done, time.estimate(done, 1 - done));
    }
  });
}

void save_plan(const TuneOptions& options, const std::string& model_name, const Corpus& corpus,
               const Trial& best) {
  CacheSettings settings = best.kind == TrialKind::kExact ? CacheSettings() : options.model.cache;
  settings.layers = best.layers;
  const std::string text_name = fs::path(options.text_path).filename();
  write_cache_plan(options.plan_path, settings,
                   {{"model", model_name},
                    {"text", text_name.empty() ? "written by the model" : text_name},
                    {"context", corpus.context},
                    {"chunks", corpus.chunks()},
                    {"max_kld", options.limit},
                    {"mean_kld", best.divergence}});
}

void tune(TuneOptions options) {
  const fs::path model_path = resolve_model(options.model.source);
  const ModelFile file(model_path);
  const Program program = load_program(file, options.model.rope);
  const Tokenizer tokenizer(file.metadata());
  check_vocabulary(tokenizer, program);
  options.model.context = choose_context(options.model, program);
  options.model.fit = false;
  options.model.devices.outputs = kPageTokens;
  const std::size_t context = options.model.context;
  Corpus corpus{context, {}};
  if (!options.text_path.empty()) {
    corpus = cut_text(tokenizer, read_text_file(options.text_path), options.text_path, context,
                      options.chunks);
  }
  if (options.plan_path.empty()) {
    options.plan_path = model_path.stem().string() + ".kv-plan.json";
  }
  const fs::path chart_path = fs::path(options.plan_path).replace_extension(".svg");
  check_outputs(options.plan_path, chart_path);
  refuse_inputs_as_outputs(options, chart_path);
  AtomicFile chart(chart_path);

  LoadedBackend loaded = load_backend(options.model, file, program);
  if (options.text_path.empty()) {
    require_base_room(options.plan_path, context, options.chunks, program.vocabulary_size);
    corpus = write_own_text(*loaded.backend, tokenizer, loaded.plan.engine, options.chunks);
  }
  Meter meter(options, std::move(loaded), leading_token(tokenizer), program, corpus);
  const SearchResult result = search_cache(program.state, options.limit, options.most_runs,
                                           [&](const Trial& trial) { return meter.measure(trial); },
                                           {options.model.cache, corpus.context});

  fmt::print("{}\n{}", format_ladder(result, meter.spreads()),
             describe_choice(result, options.limit));
  const std::string model_name = model_path.filename();
  save_plan(options, model_name, corpus, result.trials[result.best]);
  const std::string svg = chart_ladder(
      result, fmt::format("{} at a context of {}", model_name, corpus.context), options.limit);
  chart.write(std::as_bytes(std::span(svg)));
  chart.commit();
  fmt::print("The chart is {}. To use the plan:\n\n  cairn serve -m {} --kv-plan {}\n",
             printable(chart_path.string()), printable(shell_word(model_path)),
             printable(shell_word(options.plan_path)));
}

}  // namespace

void run_tune(Arguments arguments) {
  TuneOptions options;
  Flags flags("tune",
              "Find the smallest cache within a KL divergence from f16. -c defaults to 2048.",
              {"cairn tune -m model.gguf",
               "cairn tune -m model.gguf -f text.txt --max-kld 0.005 -o plan.json"});
  flags.group("Tuning");
  flags.add({"-f,--file", "The text to measure on (default: the model writes one)"}, "FILE",
            options.text_path);
  flags.add({"--max-kld", "The highest mean KL divergence to accept (default: 0.01)"}, "X",
            options.limit, 1e-6, 10);
  flags.add({"--max-runs", "The most runs over the text, after the one in f16 (default: 24)"}, "N",
            options.most_runs, 1, 1000);
  flags.add({"--chunks", "The most chunks of -c tokens in a run (default: 3)"}, "N", options.chunks,
            1, 10000);
  flags.add({"-o,--output",
             "The plan's file (default: MODEL.kv-plan.json); the chart goes beside it, as .svg"},
            kOutputFile, options.plan_path);
  add_model_flags(flags, options.model);
  if (!flags.parse(arguments)) {
    return;
  }
  if (options.model.cache_given && options.plan_path.empty()) {
    options.given_cache = options.model.cache;
  }
  const std::vector<LayerTypes> exact(1);
  const bool had_window_types = std::exchange(options.model.cache.window_types, {}).has_value();
  if (std::exchange(options.model.cache.layers, exact) != exact || had_window_types) {
    spdlog::warn(
        "tune chooses the cache's types, so those of -ctk, -ctv, their -swa forms or --kv-plan are "
        "not used");
  }
  tune(std::move(options));
}

}  // namespace cairn
