#include "weights/convert/model_config.h"

#include <fmt/ranges.h>

#include <array>
#include <ranges>
#include <string_view>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "weights/convert/families/families.h"

namespace cairn {
namespace {

struct Family {
  std::string_view name;
  std::string_view architecture;
  void (*read)(ConfigReader&);
};

// By model_type, which may also end in "_text".
constexpr auto kModels = std::to_array<Family>({
    {"llama", "llama", read_llama},
    {"mistral", "llama", read_llama},
    {"qwen2", "qwen2", read_qwen2},
    {"qwen3", "qwen3", read_qwen3},
    {"qwen3_moe", "qwen3moe", read_qwen3_moe},
    {"qwen3_5", "qwen35", read_qwen35},
    {"qwen3_5_moe", "qwen35moe", read_qwen35_moe},
    {"qwen4_exp", "qwen4exp", read_qwen4exp},
    {"gemma3", "gemma3", read_gemma3},
    {"gemma4", "gemma4", read_gemma4},
    {"gemma4_unified", "gemma4", read_gemma4},
    {"gemma4_assistant", "gemma4-assistant", read_gemma4_assistant},
    {"gemma4_unified_assistant", "gemma4-assistant", read_gemma4_assistant},
});

// By a part of the class's name, because these borrow their model_type from other models.
constexpr auto kDrafters = std::to_array<Family>({
    {"eagle3", "eagle3", read_eagle3},
    {"dspark", "dflash", read_dspark},
    {"dflash", "dflash", read_dflash},
});

const Family* find_drafter(const JsonValue& config) {
  std::string names = config["speculators_model_type"].text("");
  for (const JsonValue& name : config["architectures"].elements()) {
    names += " " + lower_case(name.text());
  }
  for (const Family& family : kDrafters) {
    if (names.find(family.name) != std::string::npos) {
      return &family;
    }
  }
  if (config["dflash_config"].present()) {
    return &kDrafters.back();
  }
  // EAGLE3's authors name the class of a plain Llama.
  return config["draft_vocab_size"].present() ? &kDrafters.front() : nullptr;
}

void refuse_other_classes(const JsonValue& config) {
  for (const JsonValue& name : config["architectures"].elements()) {
    if (!name.text().ends_with("ForCausalLM") &&
        !name.text().ends_with("ForConditionalGeneration")) {
      name.refuse(fmt::format("the class {:?}, which does not generate text", name.text()));
    }
  }
}

const Family& family_of(const JsonValue& config) {
  if (const Family* drafter = find_drafter(config)) {
    return *drafter;
  }
  const std::string type = config["model_type"].text();
  for (const Family& family : kModels) {
    if (type == family.name || type == fmt::format("{}_text", family.name)) {
      refuse_other_classes(config);
      return family;
    }
  }
  fail(ErrorCode::kUnsupported,
       "cannot convert a model of the type {:?}; choose an EAGLE3, DFlash or DSpark drafter, or a "
       "model whose config.json has one of these as its model_type: {}",
       type, fmt::join(kModels | std::views::transform(&Family::name), ", "));
}

}  // namespace

JsonValue text_config(const JsonValue& config) {
  return config["text_config"].or_else(config["transformer_layer_config"]).or_else(config);
}

ModelConfig read_model_config(const JsonValue& config) {
  const Family& family = family_of(config);
  if (const JsonValue scheme = config["quantization_config"].or_else(config["quantization"]);
      scheme.present()) {
    scheme.refuse("weights that are already quantised");
  }
  ConfigReader reader(config, family.architecture);
  family.read(reader);
  return std::move(reader.model);
}

}  // namespace cairn
