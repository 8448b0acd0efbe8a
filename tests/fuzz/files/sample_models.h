#pragma once

#include <array>
#include <string>
#include <string_view>

#include "fuzz/files/dice.h"
#include "support/editable_model.h"
#include "support/generated_model.h"

// Sound models of a few dozen KiB, from which damaged ones are made.

namespace cairn::fuzz {

inline constexpr std::array kSampleArchitectures = {"llama",  "qwen2",     "qwen3",    "qwen3moe",
                                                    "qwen35", "qwen35moe", "qwen4exp", "gemma3",
                                                    "gemma4", "gemma4-moe"};
// As tokenizer.ggml.model has them.
inline constexpr std::array kSampleVocabularies = {"gpt2", "llama", "gemma4"};

struct SampleDrafter {
  const char* shape;   // For generated_drafter.
  const char* target;  // One of kSampleArchitectures.
};
inline constexpr auto kSampleDrafters = std::to_array<SampleDrafter>({
    {"mtp-sidecar", "qwen35"},
    {"mtp-sidecar", "qwen4exp"},
    {"assistant", "gemma4"},
    {"eagle3", "qwen3"},
    {"dflash-windows", "qwen3"},
    {"dflash2", "qwen3"},
    {"dspark", "qwen3"},
});

ModelRecipe sample_recipe(std::string_view architecture);
// Sizes that agree with each other, but that no trained model has.
ModelRecipe odd_recipe(Dice& dice);

EditableModel sample_model(const ModelRecipe& recipe, std::string_view vocabulary = "gpt2");
EditableModel sample_drafter(const SampleDrafter& drafter);

std::string gguf_bytes(const EditableModel& model);

}  // namespace cairn::fuzz
