#include "weights/convert/tokenizer_kind.h"

#include <array>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace cairn {
namespace {

struct KnownSplit {
  std::string_view name;
  std::string_view pattern;
};

constexpr auto kKnownSplits = std::to_array<KnownSplit>({
    {"qwen2", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
              R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
    {"qwen35", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
               R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
    {"llama-bpe", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                  R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
    {"tekken", R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
               R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
               R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
});

constexpr std::string_view kSpaceMark = "▁";

bool has_type(const JsonValue& step, std::string_view type) {
  return step["type"].text() == type;
}

// A stage of the pipeline is missing, one step, or a sequence of steps under `list_key`.
std::vector<JsonValue> steps_of(const JsonValue& stage, std::string_view list_key) {
  if (!stage.present()) {
    return {};
  }
  return has_type(stage, "Sequence") ? stage[list_key].elements() : std::vector{stage};
}

[[noreturn]] void refuse_step(const JsonValue& step) {
  step.refuse(fmt::format("this {:?} step in its tokenizer", step["type"].text()));
}

std::string name_of_split(const JsonValue& step, const JsonValue& model) {
  if (!has_type(step, "Split") || step["behavior"].text() != "Isolated" ||
      step["invert"].boolean(false)) {
    refuse_step(step);
  }
  const std::string pattern = step["pattern"]["Regex"].text("");
  for (const KnownSplit& known : kKnownSplits) {
    if (known.pattern == pattern) {
      // llama-bpe takes a word that is in the vocabulary whole; smaug-bpe follows the merges.
      const bool merges_only = known.name == "llama-bpe" && !model["ignore_merges"].boolean(false);
      return std::string(merges_only ? "smaug-bpe" : known.name);
    }
  }
  step["pattern"].refuse("an unknown pattern for splitting words");
}

std::string name_of_byte_level(const JsonValue& tokenizer, const std::vector<JsonValue>& steps) {
  for (const JsonValue& step : steps_of(tokenizer["normalizer"], "normalizers")) {
    // Nearly all text is in NFC already.
    if (!has_type(step, "NFC")) {
      refuse_step(step);
    }
  }
  const JsonValue& bytes = steps.back();
  if (bytes["add_prefix_space"].boolean(true)) {
    bytes["add_prefix_space"].refuse("a byte-level tokenizer that adds a space");
  }
  const bool splits_as_gpt2 = bytes["use_regex"].boolean(true);
  if (steps.size() == 1 && splits_as_gpt2) {
    return "gpt-2";
  }
  if (steps.size() == 2 && !splits_as_gpt2) {
    return name_of_split(steps[0], tokenizer["model"]);
  }
  if (steps.size() == 2 && has_type(steps[0], "Digits") &&
      steps[0]["individual_digits"].boolean(false)) {
    return "smollm";
  }
  tokenizer["pre_tokenizer"].refuse("an unknown way of splitting words");
}

// Older files mark spaces in the normalizer, newer ones in the pre-tokenizer.
bool adds_space_prefix(const JsonValue& tokenizer, const std::vector<JsonValue>& steps) {
  bool marks_spaces = false;
  bool prefix = false;
  for (const JsonValue& step : steps_of(tokenizer["normalizer"], "normalizers")) {
    if (has_type(step, "Prepend") && step["prepend"].text() == kSpaceMark) {
      prefix = true;
    } else if (has_type(step, "Replace") && step["pattern"]["String"].text("") == " " &&
               step["content"].text() == kSpaceMark) {
      marks_spaces = true;
    } else {
      refuse_step(step);
    }
  }
  for (const JsonValue& step : steps) {
    // Gemma's splits at spaces, of which its normalizer has left none.
    if (marks_spaces && has_type(step, "Split") && step["pattern"]["String"].text("") == " " &&
        !step["invert"].boolean(false)) {
      continue;
    }
    if (!has_type(step, "Metaspace") || step["replacement"].text() != kSpaceMark ||
        step["split"].boolean(true)) {
      refuse_step(step);
    }
    marks_spaces = true;
    prefix = prefix || step["prepend_scheme"].text("always") != "never";
  }
  if (!marks_spaces) {
    tokenizer["normalizer"].refuse("a SentencePiece tokenizer that does not mark spaces");
  }
  return prefix;
}

}  // namespace

TokenizerKind identify_tokenizer(const JsonValue& tokenizer) {
  const JsonValue model = tokenizer["model"];
  if (const std::string type = model["type"].text("BPE"); type != "BPE") {
    model["type"].refuse(fmt::format("a {:?} tokenizer", type));
  }
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].text("").empty()) {
      model[affix].refuse("a tokenizer that marks the parts of words");
    }
  }
  const std::vector<JsonValue> steps = steps_of(tokenizer["pre_tokenizer"], "pretokenizers");
  if (!steps.empty() && has_type(steps.back(), "ByteLevel")) {
    return {.pre_tokenizer = name_of_byte_level(tokenizer, steps)};
  }
  if (!model["byte_fallback"].boolean(false)) {
    tokenizer["pre_tokenizer"].refuse("a tokenizer that cannot spell every byte");
  }
  return {.sentence_piece = true,
          .pre_tokenizer = "default",
          .space_prefix = adds_space_prefix(tokenizer, steps)};
}

}  // namespace cairn
