#include "text/sampling_options.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "text/grammar/json_schema.h"

namespace cairn {
namespace {

using Options = SamplingOptions;

// Far beyond any useful setting, and small enough that no stage overflows a float.
constexpr double kLarge = 1e6;
constexpr double kMany = 2147483647;

constexpr auto kFields = std::to_array<SamplingField>({
    {"temperature", "--temp,--temperature", "temp", &Options::temperature, -kLarge, kLarge,
     "Randomness; 0 always takes the likeliest token"},
    {"top_k", "--top-k", "top_k", &Options::top_k, -1, kMany,
     "Keep this many of the likeliest tokens; 0 keeps all"},
    {"top_p", "--top-p", "top_p", &Options::top_p, 0, 1,
     "Keep the likeliest tokens that add up to this probability"},
    {"min_p", "--min-p", "min_p", &Options::min_p, 0, 1,
     "Drop tokens below this share of the highest probability"},
    {"typical_p", "--typical,--typical-p", "", &Options::typical_p, 0, 1,
     "Locally typical sampling; 1 is off"},
    {"top_n_sigma", "--top-nsigma,--top-n-sigma", "", &Options::top_n_sigma, -1, kLarge,
     "Keep logits within this many standard deviations of the highest; -1 is off"},
    {"min_keep", "--min-keep", "", &Options::min_keep, 0, kMany,
     "The fewest tokens that top-p, min-p, typical and XTC leave"},
    {"dynatemp_range", "--dynatemp-range", "", &Options::dynatemp_range, 0, kLarge,
     "Let entropy move the temperature this far either way"},
    {"dynatemp_exponent", "--dynatemp-exp", "", &Options::dynatemp_exponent, 0, kLarge,
     "The curve from entropy to temperature"},
    {"xtc_probability", "--xtc-probability", "xtc_probability", &Options::xtc_probability, 0, 1,
     "How often XTC removes the top choices"},
    {"xtc_threshold", "--xtc-threshold", "xtc_threshold", &Options::xtc_threshold, 0, 1,
     "The probability from which XTC counts a token as a top choice"},
    {"repeat_last_n", "--repeat-last-n", "penalty_last_n", &Options::repeat_last_n, -1, kMany,
     "How far back the penalties look; -1 is the whole context"},
    {"repeat_penalty", "--repeat-penalty", "penalty_repeat", &Options::repeat_penalty, 1e-3, kLarge,
     "Scale down the logits of recent tokens; 1 is off"},
    {"presence_penalty", "--presence-penalty", "", &Options::presence_penalty, -kLarge, kLarge,
     "Subtract this from the logit of a recent token"},
    {"frequency_penalty", "--frequency-penalty", "", &Options::frequency_penalty, -kLarge, kLarge,
     "Subtract this for each recent use of a token"},
    {"dry_multiplier", "--dry-multiplier", "", &Options::dry_multiplier, 0, kLarge,
     "The strength of DRY, which penalises repeated phrases; 0 is off"},
    {"dry_base", "--dry-base", "", &Options::dry_base, 0, kLarge,
     "How fast DRY grows with a repeat's length; below 1 is off"},
    {"dry_allowed_length", "--dry-allowed-length", "", &Options::dry_allowed_length, 0, kMany,
     "The longest repeat that DRY allows"},
    {"dry_penalty_last_n", "--dry-penalty-last-n", "", &Options::dry_penalty_last_n, -1, kMany,
     "How far back DRY looks; -1 is the whole context"},
    {"mirostat", "--mirostat", "mirostat", &Options::mirostat, 0, 2,
     "Use Mirostat 1 or 2 in place of every stage but the temperature"},
    {"mirostat_tau", "--mirostat-ent", "mirostat_tau", &Options::mirostat_tau, 0, kLarge,
     "Mirostat's target entropy"},
    {"mirostat_eta", "--mirostat-lr", "mirostat_eta", &Options::mirostat_eta, 0, kLarge,
     "Mirostat's learning rate"},
    {"adaptive_target", "--adaptive-target", "", &Options::adaptive_target, -1, 1,
     "The probability that the adaptive_p stage aims for; negative is off"},
    {"adaptive_decay", "--adaptive-decay", "", &Options::adaptive_decay, 0, 1,
     "How slowly the adaptive_p stage forgets"},
});

struct StageSpelling {
  SamplerStage stage;
  char letter;
  std::array<std::string_view, 4> names;
};

// In the order of the enumeration.
constexpr auto kStages = std::to_array<StageSpelling>({
    {SamplerStage::kPenalties, 'e', {"penalties"}},
    {SamplerStage::kDry, 'd', {"dry"}},
    {SamplerStage::kTopNSigma, 's', {"top_n_sigma"}},
    {SamplerStage::kTopK, 'k', {"top_k"}},
    {SamplerStage::kTypicalP, 'y', {"typ_p", "typical_p", "typical", "typ"}},
    {SamplerStage::kTopP, 'p', {"top_p", "nucleus"}},
    {SamplerStage::kMinP, 'm', {"min_p"}},
    {SamplerStage::kXtc, 'x', {"xtc"}},
    {SamplerStage::kTemperature, 't', {"temperature", "temp"}},
    {SamplerStage::kAdaptiveP, 'a', {"adaptive_p"}},
});

[[noreturn]] void fail_unknown_stage(std::string_view name) {
  std::vector<std::string> known;
  known.reserve(kStages.size());
  for (const StageSpelling& spelling : kStages) {
    known.push_back(fmt::format("{} ({})", spelling.names[0], spelling.letter));
  }
  fail(ErrorCode::kInvalidArgument, "there is no sampler {:?}; choose from {}", name,
       fmt::join(known, ", "));
}

}  // namespace

void SamplingOptions::set_grammar(std::string gbnf) {
  grammar = std::move(gbnf);
  unenforced_keywords.clear();
}

void SamplingOptions::set_json_schema(const nlohmann::ordered_json& schema) {
  // Models put a blank line after their reasoning, and some vocabularies a space before a word.
  std::string gbnf = R"(root ::= [ \n]{0,2} json)";
  unenforced_keywords = append_schema_rules(gbnf, "json", schema);
  grammar = std::move(gbnf);
}

double SamplingField::get(const SamplingOptions& options) const {
  return std::visit([&](auto field) { return static_cast<double>(options.*field); }, member);
}

void SamplingField::set(SamplingOptions& options, double value) const {
  const auto* whole = std::get_if<std::int32_t Options::*>(&member);
  if (!(value >= least && value <= most) || (whole != nullptr && value != std::floor(value))) {
    fail(ErrorCode::kInvalidArgument, "expected a {}number from {} to {}, got {}",
         whole != nullptr ? "whole " : "", least, most, value);
  }
  if (whole != nullptr) {
    options.*(*whole) = static_cast<std::int32_t>(value);
  } else {
    options.*std::get<float Options::*>(member) = static_cast<float>(value);
  }
}

std::span<const SamplingField> sampling_fields() {
  return kFields;
}

SamplingOptions recommended_sampling(const Metadata& metadata) {
  SamplingOptions options;
  const auto read = [&](std::string_view name, const auto& apply) {
    const std::string key = fmt::format("general.sampling.{}", name);
    try {
      if (!name.empty() && metadata.contains(key)) {
        apply(key);
      }
    } catch (const Error& error) {
      spdlog::warn("not using the model's {}: {}", key, error.what());
    }
  };
  for (const SamplingField& field : kFields) {
    read(field.model_key, [&](const std::string& key) {
      const auto* whole = std::get_if<std::int64_t>(&metadata.find(key)->data);
      field.set(options, whole != nullptr ? static_cast<double>(*whole) : metadata.real(key));
    });
  }
  read("sequence",
       [&](const std::string& key) { options.stages = stages_named(metadata.text(key)); });
  return options;
}

std::string_view stage_name(SamplerStage stage) {
  return kStages.at(static_cast<std::size_t>(stage)).names[0];
}

SamplerStage stage_named(std::string_view name) {
  std::string plain;
  for (const unsigned char letter : name) {
    if (std::isspace(letter) == 0) {
      plain += letter == '-' ? '_' : static_cast<char>(std::tolower(letter));
    }
  }
  for (const StageSpelling& spelling : kStages) {
    if (!plain.empty() && std::ranges::count(spelling.names, plain) > 0) {
      return spelling.stage;
    }
  }
  fail_unknown_stage(name);
}

std::vector<SamplerStage> stages_named(std::string_view names) {
  std::vector<SamplerStage> stages;
  for (const auto name : std::views::split(names, ';')) {
    if (!name.empty()) {
      stages.push_back(stage_named({name.begin(), name.end()}));
    }
  }
  return stages;
}

std::vector<SamplerStage> stages_lettered(std::string_view letters) {
  std::vector<SamplerStage> stages;
  for (const char letter : letters) {
    const auto* spelling = std::ranges::find(kStages, letter, &StageSpelling::letter);
    if (spelling == kStages.end()) {
      fail_unknown_stage({&letter, 1});
    }
    stages.push_back(spelling->stage);
  }
  return stages;
}

}  // namespace cairn
