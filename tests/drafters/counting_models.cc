#include "drafters/counting_models.h"

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "support/generated_drafter.h"

// A state is one channel for each token of the cycle, of which one is set.
namespace cairn {
namespace {

using Formula = EditableModel::Formula;

Formula constant(float value) {
  return [value](std::size_t, std::size_t) { return value; };
}

// Adds `steps` to the token of the state that starts at `first_column`.
Formula advance(std::size_t steps, std::size_t first_column = 0, float gain = 1) {
  return [=](std::size_t row, std::size_t column) {
    const std::size_t source = (row + kCountingCycle - steps) % kCountingCycle;
    return row < kCountingCycle && column == first_column + source ? gain : 0;
  };
}

// Leaves every layer passing its input on.
void silence(EditableModel& model) {
  for (const auto& [name, entry] : model.tensors) {
    const auto has = [&name](const char* part) { return name.find(part) != std::string::npos; };
    if (has("attn_output") || has("ssm_out") || has("ffn_down") || has(".proj.") ||
        has("conv_proj") || has("ple_value") || (has("hc_") && has("_up.")) ||
        has("selector_hidden")) {
      model.fill(name, constant(0));
    } else if (has("norm") || has("layer_output_scale")) {
      model.fill(name, constant(1));
    } else if (has("conv_base")) {
      const std::size_t taps = entry.plan.shape[1];
      model.fill(name, [taps](std::size_t row, std::size_t) { return row % taps == 0 ? 1 : 0; });
    }
  }
}

// Its feed-forward network advances the state, which keeps the size that a norm gives it.
void count_with_eagle3(EditableModel& model, std::size_t width) {
  const float size = std::sqrt(static_cast<float>(width));
  model.fill("fc.weight", advance(0, 0, size));
  model.fill("blk.0.ffn_gate.weight", advance(0));
  model.fill("blk.0.ffn_up.weight", advance(0));
  model.fill("blk.0.ffn_down.weight", [size](std::size_t row, std::size_t column) {
    return (advance(1)(row, column) - advance(0)(row, column)) / size;
  });
  std::vector<std::int64_t> tokens(kCountingCycle);
  for (std::size_t row = 0; row < kCountingCycle; ++row) {
    tokens[row] = static_cast<std::int64_t>((row + 5) % kCountingCycle);
  }
  model.set({"d2t", GGML_TYPE_I64, {tokens.size(), 1, 1, 1}}, std::as_bytes(std::span(tokens)));
  model.set("output.weight", width, kCountingCycle, advance(kCountingCycle - 4));
}

// Each slot attends to the key one block back, which only RoPE tells from the others.
void count_with_dflash(EditableModel& model, bool anchor_drafts) {
  constexpr std::size_t kBlock = 4;
  constexpr std::size_t kPairs = 32;
  const double base = model.metadata.real("dflash.rope.freq_base");
  const auto turned_back = [base](double positions) {
    return [=](std::size_t, std::size_t channel) {
      const double angle =
          -positions * std::pow(base, -static_cast<double>(channel % kPairs) / kPairs);
      return static_cast<float>(channel / kPairs % 2 == 0 ? std::cos(angle) : std::sin(angle));
    };
  };
  model.metadata.set_count("dflash.block_size", kBlock);
  model.fill("fc.weight", advance(0));
  for (const std::string name : {"blk.0.attn_q", "blk.0.attn_k"}) {
    model.fill(name + ".weight", constant(0));
    model.set(name + ".bias", model.tensors.at(name + ".weight").plan.rows(), 1,
              turned_back(name.ends_with('q') ? kBlock : 0));
  }
  model.fill("blk.0.attn_q_norm.weight", constant(100));
  model.fill("blk.0.attn_v.weight", advance(0));
  model.fill("blk.0.attn_output.weight", advance(anchor_drafts ? kBlock : kBlock - 1));
}

}  // namespace

EditableModel counting_target(const ModelFile& generated) {
  EditableModel model(generated);
  silence(model);
  model.fill("token_embd.weight", [](std::size_t token, std::size_t channel) {
    return token % kCountingCycle == channel ? 1 : 0;
  });
  const Tensor& table = *generated.find_tensor("token_embd.weight");
  model.set("output.weight", table.columns(), table.rows(), advance(1));
  return model;
}

EditableModel counting_drafter(std::string_view shape, const ModelFile& target) {
  EditableModel model = generated_drafter(shape, target);
  silence(model);
  const std::size_t width = target.find_tensor("token_embd.weight")->columns();
  if (shape == "assistant") {
    model.fill("nextn.pre_projection.weight", advance(1, width));
    model.fill("nextn.post_projection.weight", advance(0));
    model.fill("token_embd.weight", advance(1));
  } else if (shape == "eagle3") {
    count_with_eagle3(model, width);
  } else if (shape.starts_with("mtp")) {
    for (const auto& [name, entry] : model.tensors) {
      if (name.ends_with("eh_proj.weight")) {
        model.fill(name, advance(1, width));
      }
    }
  } else {
    count_with_dflash(model, shape == "dspark");
  }
  return model;
}

}  // namespace cairn
