// A GGUF file as a model, a drafter or a vocabulary: whichever it claims to be is loaded and used.

#include <map>
#include <utility>

#include "cpu/cpu_memory.h"
#include "drafters/drafting_model.h"
#include "fuzz/files/file_targets.h"
#include "fuzz/files/model_damage.h"
#include "fuzz/files/sample_models.h"
#include "fuzz/files/scratch.h"
#include "text/tokenizer.h"

namespace cairn::fuzz {
namespace {

constexpr std::array<Token, 3> kPrompt = {0, 1, 0};

void use_vocabulary(const Metadata& metadata) {
  const Tokenizer tokenizer(metadata);
  std::string text = "<|im_start|>the  12 é▁😀\n\n<think>";
  for (Token token = 250; std::cmp_less(token, tokenizer.size()) && text.size() < 400; ++token) {
    text += tokenizer.piece(token).substr(0, 32);
  }
  const PlacedTokens placed = tokenizer.place_prompt(MarkedText::from_template(text));
  ensure(placed.ends.size() == placed.tokens.size(), "each token has an end");
  for (const Token token : placed.tokens) {
    ensure(token >= 0 && std::cmp_less(token, tokenizer.size()), "text yields known tokens");
  }
  tokenizer.bos_text();
  tokenizer.eos_text();
  tokenizer.trie();
}

// A command would refuse a large model for its memory budget.
bool is_small(const Program& program) {
  constexpr std::size_t kRows = 16;
  return cpu_scratch_bytes(program, {1, ""}, kRows, kRows) +
             CacheLayout(program.state).peak_bytes(kRows, kRows) <
         32 * kMiB;
}

// Quantised where the heads allow it, so that damaged numbers reach the encoders.
CacheSettings cache_for(const Program& program) {
  const bool has_blocks = std::ranges::all_of(program.state.kv_layers, [](const KvShape& layer) {
    return describe(CacheType::kQ80).fits(layer.head_size);
  });
  return has_blocks
             ? CacheSettings{.layers = {{CacheType::kQ80, CacheType::kQ41}}, .tail_tokens = 1}
             : CacheSettings{};
}

void run_model(const ModelFile& file) {
  const Program program = load_program(file);
  if (!is_small(program)) {
    return;
  }
  const auto backend = make_cpu_backend(program, {1, ""});
  PagePool pool{CacheLayout(program.state, cache_for(program))};
  SequenceState state;
  for (const auto tokens :
       {std::span<const Token>(kPrompt), std::span<const Token>(kPrompt).first(1)}) {
    Step step(pool);
    step.add(state, tokens, Logits::kLast);
    ensure(backend->run(std::move(step))[0].size() == program.vocabulary_size,
           "each token has a logit");
  }
}

const std::filesystem::path& target_of(const ModelFile& drafter) {
  static std::map<std::string, std::filesystem::path> paths;
  const std::string& own = drafter.metadata().text("general.architecture");
  const bool is_head = own == "qwen35" || own == "qwen4exp";
  const std::string target = own == "gemma4-assistant" ? "gemma4" : is_head ? own : "qwen3";
  std::filesystem::path& path = paths[target];
  if (path.empty()) {
    path = sample_model(sample_recipe(target)).write(scratch_path(target + ".gguf"));
  }
  return path;
}

void run_drafter(const DraftingModel& model) {
  if (is_small(model.program)) {
    model.draft(kPrompt, 3);
  }
}

void run_gguf(std::string_view input) {
  const ModelFile file(put_file(scratch_path("input.gguf"), input));
  if (file.tensors().empty() || file.metadata().contains("tokenizer.ggml.model")) {
    use_vocabulary(file.metadata());
  }
  if (file.tensors().empty()) {
    return;
  }
  if (sidecar_kind(file)) {
    run_drafter(DraftingModel(target_of(file), file.path()));
  } else if (has_mtp_head(file)) {
    run_drafter(DraftingModel(file.path()));
  } else {
    run_model(file);
  }
}

// Weights and vocabularies are apart, so that a run costs only what its change can reach.
std::string keep_part(EditableModel model, bool vocabulary) {
  for (const auto& [key, value] : Metadata::Entries(model.metadata.entries())) {
    const bool is_vocabulary = key.starts_with("tokenizer.") && !key.ends_with("mask_token_id");
    if (is_vocabulary != vocabulary && key != "general.name") {
      model.metadata.erase(key);
    }
  }
  if (vocabulary) {
    model.tensors.clear();
  }
  return gguf_bytes(model);
}

std::vector<std::string> gguf_seeds() {
  std::vector<std::string> seeds;
  seeds.reserve(kSampleArchitectures.size() + kSampleDrafters.size() + 1 +
                kSampleVocabularies.size());
  for (const char* architecture : kSampleArchitectures) {
    seeds.push_back(keep_part(sample_model(sample_recipe(architecture)), false));
  }
  for (const SampleDrafter& drafter : kSampleDrafters) {
    seeds.push_back(keep_part(sample_drafter(drafter), false));
  }
  seeds.push_back(keep_part(sample_drafter({"mtp", "qwen35"}), false));
  for (const char* vocabulary : kSampleVocabularies) {
    seeds.push_back(keep_part(sample_model(sample_recipe("llama"), vocabulary), true));
  }
  return seeds;
}

std::string mutate_gguf(std::string_view input, std::uint32_t seed) {
  Dice dice(seed);
  return dice.one_in(64) ? keep_part(sample_model(odd_recipe(dice)), false)
                         : damage_model(std::string(input), dice);
}

}  // namespace

Target gguf_target() {
  return {.name = "gguf",
          .run = run_gguf,
          .seeds = gguf_seeds,
          .words = {"general.alignment", "split.count", "tokenizer.ggml.scores"},
          .max_bytes = 256 * std::size_t{1024},
          .mutate = mutate_gguf};
}

}  // namespace cairn::fuzz
