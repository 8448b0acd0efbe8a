#include "cli/decide/options.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>

#include "base/ascii.h"
#include "cli/decision_flags.h"
#include "cli/output_files.h"
#include "cli/text_file.h"

namespace cairn {
namespace {

constexpr int kMostBranches = 256;

DecideMode parse_mode(const std::string& value) {
  for (const DecideMode mode : {DecideMode::kDirect, DecideMode::kSerial, DecideMode::kShared}) {
    if (lower_case(value) == name_of(mode)) {
      return mode;
    }
  }
  fail(ErrorCode::kInvalidArgument, "expected direct, serial or shared, got '{}'", value);
}

// As elsewhere, 0 and -1 mean auto too.
std::optional<std::size_t> parse_branches(const std::string& value) {
  const int count = lower_case(value) == "auto" ? 0 : parse_number<int>(value, -1, kMostBranches);
  return count > 0 ? std::optional<std::size_t>(count) : std::nullopt;
}

void add_file_flags(Flags& flags, DecideOptions& options) {
  const auto choose = [&options](ExistingOutput choice) {
    return [&options, choice](const std::string& value) {
      options.existing = parse_bool(value) ? choice : ExistingOutput::kRefuse;
    };
  };
  InputFiles& input = options.input;
  flags.group("Files");
  flags.add({"-i,--input", "JSONL rows, or a CSV of states"}, "FILE", input.path);
  flags.add({"--questions", "JSONL questions to ask about every state of the CSV"}, "FILE",
            input.questions_path);
  flags.add({"--state-column", "The CSV's column of states (default: state)"}, "NAME",
            input.state_column);
  flags.add({"--id-column", "The CSV's column of ids (default: id, or else numbers)"}, "NAME",
            input.id_column);
  flags.add({"-o,--output", "The JSONL file of results"}, kOutputFile, options.output);
  flags.add_switch({"--resume", "Finish the run that wrote the output, or start it"},
                   choose(ExistingOutput::kResume));
  flags.add_switch({"--overwrite", "Replace an existing output"},
                   choose(ExistingOutput::kOverwrite));
  flags.exclude("--resume", {"--overwrite"});
  flags.add_switch({"--check", "Only check the input and count its tokens"}, options.check_only);
}

void add_semif_flags(Flags& flags, DecideOptions& options, std::string& gguf) {
  flags.alias("--ctx-size", "--max-tokens");
  flags.alias("--threads", "--llama-threads");
  flags.alias("--gpu-layers", "--llama-gpu-layers");
  flags.group("SemIf's other flags");
  flags.add({"--gguf", "The model's file; --model then only names it in results"}, "FILE", gguf);
  flags.add({"--revision", "The revision of a local model, for results to record"}, "NAME",
            options.revision);
  flags.add({"--backend", "Ignored"}, "NAME", [](const std::string& value) {
    spdlog::info("--backend {} is ignored: Cairn runs the model itself", value);
  });
}

// SemIf's --model is a repository, and llama.cpp's a file.
bool names_repository(const std::string& name) {
  std::error_code absent;
  return std::ranges::count(name, '/') == 1 && name.find_first_of("./~") != 0 &&
         !lower_case(name).ends_with(".gguf") && !std::filesystem::exists(name, absent) &&
         !names_folder(name);
}

void choose_model(DecideOptions& options, const std::string& gguf) {
  ModelSource& source = options.model.source;
  options.source = source.repo.empty() ? source.path : source.repo;
  if (!gguf.empty()) {
    source.path = gguf;
    source.repo.clear();
    source.file.clear();
  } else if (source.repo.empty() && names_repository(source.path)) {
    source.repo = std::exchange(source.path, {});
  }
  if (source.path.empty() || !source.repo.empty()) {
    if (!options.revision.empty() && options.revision != "main") {
      fail(ErrorCode::kUnsupported,
           "--revision: Cairn downloads only a repository's newest files; download that revision "
           "yourself and give it with --gguf or -m");
    }
  }
}

void check_files(const DecideOptions& options) {
  if (options.input.path.empty() || (options.output.empty() && !options.check_only)) {
    fail(ErrorCode::kInvalidArgument, "give --input and --output; see 'cairn decide --help'");
  }
  if (!options.check_only) {
    check_output_path(options.output, options.existing);
  }
}

}  // namespace

std::string_view name_of(DecideMode mode) {
  if (mode == DecideMode::kDirect) {
    return "direct";
  }
  return mode == DecideMode::kSerial ? "serial" : "shared";
}

std::optional<DecideOptions> parse_decide_options(Arguments arguments) {
  DecideOptions options;
  std::string gguf;
  Flags flags("decide", "Give each option of many questions a probability, reading a state once.",
              {"cairn decide -m model.gguf --input rows.jsonl --output results.jsonl",
               "cairn decide -i tickets.csv --questions questions.jsonl -o results.jsonl",
               "cairn decide -i rows.jsonl -o results.jsonl --resume"});
  add_file_flags(flags, options);
  flags.group("Scoring");
  flags.add({"--mode", "direct, serial or shared, which give the same results (default: shared)"},
            "MODE", [&](const std::string& value) { options.mode = parse_mode(value); });
  flags.add_switch({"--full-vocab", "Also give the likeliest token and the options' share"},
                   options.full_vocabulary);
  add_decision_flags(flags, options.decision);
  flags.add({"--chat-template-file", "A Jinja template in place of the model's own"}, "FILE",
            [&](const std::string& path) { options.chat_template = read_value_file(path); });
  add_model_flags(flags, options.model);
  flags.replace({"-np,--parallel,--llama-parallel",
                 "Questions that run together in shared mode (default: auto, as memory allows)"},
                "auto|N",
                [&](const std::string& value) { options.branches = parse_branches(value); });
  add_semif_flags(flags, options, gguf);
  if (!flags.parse(arguments)) {
    return std::nullopt;
  }
  choose_model(options, gguf);
  check_files(options);
  return options;
}

}  // namespace cairn
