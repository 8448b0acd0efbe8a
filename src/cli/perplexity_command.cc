#include <spdlog/spdlog.h>

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <utility>

#include "cli/cache_summary.h"
#include "cli/commands.h"
#include "cli/load_backend.h"
#include "cli/output_files.h"
#include "cli/text_file.h"
#include "cli/time_left.h"
#include "engine/vocabulary_check.h"
#include "quality/scorer.h"

namespace cairn {
namespace {

constexpr std::size_t kDefaultContext = 512;

struct PerplexityOptions {
  ModelOptions model;
  std::string text_path;
  std::string base_path;
  std::size_t chunks = 0;  // 0: all.
  bool compare = false;
};

// Prints the figures so far after each chunk, and logs the time left about once a minute.
class Reporter {
 public:
  explicit Reporter(bool compare) : compare_(compare) {}
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;
  ~Reporter() { end_line(); }

  void step(double fraction) {
    if (time_.seconds_spent() >= next_log_ && fraction < 1) {
      next_log_ = time_.seconds_spent() + 60;
      end_line();
      spdlog::info("{:.0f}% done, about {} left", 100 * fraction,
                   time_.estimate(fraction, 1 - fraction));
    }
  }

  void chunk(std::size_t number, const Statistics& so_far) {
    if (compare_) {
      fmt::print("{}{}", number == 1 ? Statistics::comparison_heading() : "",
                 so_far.comparison_row(number));
    } else {
      fmt::print("[{}]{:.4f},", number, so_far.perplexity().value);
      line_open_ = true;
    }
    std::fflush(stdout);
  }

  void finish(const Statistics& statistics) {
    end_line();
    if (compare_) {
      fmt::print("\n{}", statistics.comparison_summary());
    } else {
      const auto [value, error] = statistics.perplexity();
      fmt::print("Final estimate: PPL = {:.4f} +/- {:.5f}\n", value, error);
    }
  }

 private:
  void end_line() {
    if (std::exchange(line_open_, false)) {
      std::fputc('\n', stdout);
      std::fflush(stdout);
    }
  }

  bool compare_;
  bool line_open_ = false;
  double next_log_ = 10;
  TimeLeft time_;
};

Corpus read_corpus(const PerplexityOptions& options, const Tokenizer& tokenizer,
                   const std::optional<BaseReader>& base) {
  const std::size_t context = options.model.context;
  if (!base) {
    return cut_text(tokenizer, read_text_file(options.text_path), options.text_path,
                    context > 0 ? context : kDefaultContext, options.chunks);
  }
  Corpus corpus = base->corpus();
  corpus.keep_chunks(options.chunks);
  if (context > 0 && context != corpus.context) {
    spdlog::warn("-c {} has no effect: the base file's context is {}", context, corpus.context);
  }
  if (!options.text_path.empty()) {
    spdlog::info("-f is not read: the base file holds the text");
  }
  return corpus;
}

void measure(PerplexityOptions options) {
  const ModelFile file(resolve_model(options.model.source));
  const Program program = load_program(file, options.model.rope);
  const Tokenizer tokenizer(file.metadata());
  check_vocabulary(tokenizer, program);
  std::optional<BaseReader> base;
  if (options.compare) {
    base.emplace(options.base_path, program.vocabulary_size);
  }
  const Corpus corpus = read_corpus(options, tokenizer, base);
  options.model.context = corpus.context;
  options.model.fit = false;
  options.model.parallel = 1;
  options.model.devices.outputs = kPageTokens;
  std::optional<BaseWriter> save;
  if (!options.compare && !options.base_path.empty()) {
    save.emplace(options.base_path, corpus, program.vocabulary_size);
  }

  const auto [plan, backend] = load_backend(options.model, file, program);
  const CacheLayout layout = plan.engine.layout(program.state);
  log_cache(program, layout);
  spdlog::info("scoring {} tokens: {} x {} of context", corpus.scored(), corpus.chunks(),
               corpus.context);
  Scorer scorer(*backend, leading_token(tokenizer), plan.engine.step_rows,
                options.model.cpu.threads);
  Reporter reporter(options.compare);
  reporter.finish(scorer.run(
      corpus, layout,
      {save ? &*save : nullptr, base ? &*base : nullptr,
       [&](double fraction) { reporter.step(fraction); },
       [&](std::size_t number, const Statistics& so_far) { reporter.chunk(number, so_far); }}));
}

}  // namespace

void run_perplexity(Arguments arguments) {
  PerplexityOptions options;
  Flags flags("perplexity",
              "Measure a model's perplexity, or its KL divergence from a base. -c defaults to 512.",
              {"cairn perplexity -m model.gguf -f text.txt -c 4096 --kl-divergence-base base.kld",
               "cairn perplexity -m model.gguf -ctk kvarn4 -ctv kvarn4 "
               "--kl-divergence-base base.kld --kl-divergence"});
  flags.group("Measuring");
  flags.add({"-f,--file", "The text to score"}, "FILE", options.text_path);
  flags.add({"--chunks", "The most chunks of -c tokens to score (default: -1, all)"}, "N",
            [&](const std::string& value) {
              const auto count = parse_number<std::int32_t>(value, -1);
              options.chunks = count > 0 ? static_cast<std::size_t>(count) : 0;
            });
  flags.add({"--kl-divergence-base,--save-all-logits",
             "The file of log-probabilities to write, or with --kl-divergence to read"},
            "FILE", options.base_path);
  flags.add_switch({"--kl-divergence", "Compare with the base file, on the text that it holds"},
                   options.compare);
  add_model_flags(flags, options.model);
  if (!flags.parse(arguments)) {
    return;
  }
  if (options.compare && options.base_path.empty()) {
    fail(ErrorCode::kInvalidArgument,
         "--kl-divergence needs a base file; name it with --kl-divergence-base");
  }
  if (!options.compare && options.text_path.empty()) {
    fail(ErrorCode::kInvalidArgument, "there is no text to score; name a file with -f");
  }
  if (!options.compare) {
    refuse_same_file({"-f", options.text_path}, {"--kl-divergence-base", options.base_path});
  }
  measure(std::move(options));
}

}  // namespace cairn
