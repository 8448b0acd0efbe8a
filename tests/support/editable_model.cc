#include "support/editable_model.h"

#include "weights/quantization.h"

namespace cairn {

EditableModel::EditableModel(const ModelFile& file) : metadata(file.metadata()) {
  for (const Tensor& tensor : file.tensors()) {
    set({tensor.name, tensor.type, tensor.shape}, tensor.bytes);
  }
}

void EditableModel::set(const TensorPlan& plan, std::span<const std::byte> bytes) {
  tensors[plan.name] = {plan, {bytes.begin(), bytes.end()}};
}

void EditableModel::set(const std::string& name, std::size_t columns, std::size_t rows,
                        const Formula& formula, ggml_type type) {
  std::vector<float> values(rows * columns);
  for (std::size_t index = 0; index < values.size(); ++index) {
    values[index] = formula(index / columns, index % columns);
  }
  TensorPlan plan = {name, GGML_TYPE_F32, {columns, rows, 1, 1}};
  assign_type(type, {&plan, 1});
  std::vector<std::byte> encoded(rows * plan.row_bytes());
  encode_rows(plan.type, values, columns, encoded.data());
  set(plan, encoded);
}

void EditableModel::fill(const std::string& name, const Formula& formula) {
  const TensorPlan plan = tensors.at(name).plan;
  set(name, plan.columns(), plan.rows(), formula);
  tensors.at(name).plan.shape = plan.shape;
}

std::filesystem::path EditableModel::write(const std::filesystem::path& path) const {
  std::vector<TensorPlan> plans;
  plans.reserve(tensors.size());
  for (const auto& [name, entry] : tensors) {
    plans.push_back(entry.plan);
  }
  GgufWriter writer(path, metadata, plans);
  for (const auto& [name, entry] : tensors) {
    writer.append(entry.bytes);
  }
  writer.commit();
  return path;
}

}  // namespace cairn
