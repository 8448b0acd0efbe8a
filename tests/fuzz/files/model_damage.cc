#include "fuzz/files/model_damage.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <variant>

#include "fuzz/files/metadata_damage.h"
#include "fuzz/files/sample_models.h"
#include "fuzz/files/scratch.h"

namespace cairn::fuzz {
namespace {

constexpr std::size_t kMostTensorValues = std::size_t{1} << 16;

void damage_bytes(std::string& bytes, std::size_t header_size, Dice& dice) {
  const std::size_t at = dice.below(dice.one_in(4) ? bytes.size() : header_size);
  const std::size_t left = bytes.size() - at;
  switch (dice.below(6)) {
    case 0:
      bytes.resize(at);
      break;
    case 1: {
      const std::size_t count = 1 + dice.below(std::min<std::size_t>(left, 4096));
      bytes.replace(at, count, count, dice.one_of({'\0', '\xFF'}));
      break;
    }
    case 2: {
      const std::int64_t number = dice.integer_for(bytes[at]);
      std::memcpy(&bytes[at], &number, std::min(left, dice.one_of<std::size_t>({4, 8})));
      break;
    }
    default:
      bytes[at] = static_cast<char>(bytes[at] ^ 1 << dice.below(8));
  }
}

// Gives the tensor this plan, and repeats its bytes to fill it. Blocks must divide its rows.
void replan(EditableModel::Entry& tensor, TensorPlan plan) {
  if (plan.columns() % static_cast<std::size_t>(ggml_blck_size(plan.type)) != 0) {
    plan.type = GGML_TYPE_F16;
  }
  if (plan.rows() * plan.columns() > kMostTensorValues) {
    return;
  }
  std::vector<std::byte> bytes(plan.rows() * plan.row_bytes());
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    bytes[index] = tensor.bytes[index % tensor.bytes.size()];
  }
  tensor = {std::move(plan), std::move(bytes)};
}

void damage_values(std::vector<std::byte>& bytes, Dice& dice) {
  // As halves or floats: zero, tiny, huge, and not a number.
  const auto fill = static_cast<std::byte>(dice.one_of({0x00, 0x01, 0x7B, 0x7F, 0xFB, 0xFF}));
  const std::size_t count = dice.one_in(2) ? bytes.size() : 1 + dice.below(bytes.size());
  std::fill_n(bytes.rbegin(), count, fill);
}

std::size_t size_near(std::size_t size, Dice& dice) {
  return dice.one_of<std::size_t>({1, 2, 3, size + 1, (size + 1) / 2, 2 * size, 256});
}

// Changes a size wherever it appears, so that the keys and tensors may still agree.
void change_size(EditableModel& model, std::size_t from, std::size_t to) {
  for (auto& [name, tensor] : model.tensors) {
    TensorPlan plan = tensor.plan;
    std::ranges::replace(plan.shape, from, to);
    replan(tensor, plan);
  }
  for (const auto& [key, value] : Metadata::Entries(model.metadata.entries())) {
    const auto* number = std::get_if<std::int64_t>(&value.data);
    if (number != nullptr && std::cmp_equal(*number, from)) {
      model.metadata.set_count(key, to);
    }
  }
}

void copy_tensor(EditableModel& model, EditableModel::Entry tensor, Dice& dice) {
  std::string& name = tensor.plan.name;
  if (dice.one_in(2)) {
    name = dice.element(model.tensors).first;
  } else if (name.ends_with(".weight") && dice.one_in(2)) {
    name.replace(name.rfind('.'), name.size(), ".bias");
    replan(tensor, {name, GGML_TYPE_F32, {tensor.plan.rows(), 1, 1, 1}});
  } else {
    name = dice.one_of({"output.weight", "rope_freqs.weight", "d2t", "blk.0.attn_qkv.weight",
                        "blk.1.ssm_a", "blk.0.ffn_gate_inp.weight", "blk.2.attn_norm.weight"});
  }
  model.set(tensor.plan, tensor.bytes);
}

void damage_tensors(EditableModel& model, Dice& dice) {
  EditableModel::Entry& tensor = dice.element(model.tensors).second;
  TensorPlan plan = tensor.plan;
  std::size_t& extent = plan.shape.at(dice.below(3));
  const auto type = static_cast<ggml_type>(dice.below(GGML_TYPE_COUNT));
  switch (dice.below(7)) {
    case 0:
      model.tensors.erase(plan.name);
      break;
    case 1:
      copy_tensor(model, tensor, dice);
      break;
    case 2:
      plan.type = ggml_blck_size(type) > 0 ? type : GGML_TYPE_F32;
      replan(tensor, plan);
      break;
    case 3:
      extent = size_near(extent, dice);
      replan(tensor, plan);
      break;
    case 4:
      change_size(model, extent, size_near(extent, dice));
      break;
    default:
      damage_values(tensor.bytes, dice);
  }
}

}  // namespace

std::string damage_model(std::string bytes, Dice& dice) {
  EditableModel model;
  std::size_t header_size = bytes.size();
  try {
    const ModelFile file(put_file(scratch_path("undamaged.gguf"), bytes));
    model = EditableModel(file);
    for (const Tensor& tensor : file.tensors()) {
      header_size =
          std::min<std::size_t>(header_size, tensor.bytes.data() - tensor.file->bytes().data());
    }
  } catch (const Error&) {
    return bytes;  // It is damaged already.
  }
  if (dice.one_in(4)) {
    damage_bytes(bytes, header_size, dice);
    return bytes;
  }
  if (!model.tensors.empty() && dice.one_in(3)) {
    damage_tensors(model, dice);
  } else {
    damage_metadata(model.metadata, dice);
  }
  model.metadata.erase(GGUF_KEY_GENERAL_ALIGNMENT);  // The writer would obey it.
  return gguf_bytes(model);
}

}  // namespace cairn::fuzz
