#include "weights/convert/tensor_map.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace cairn {
namespace {

bool have_same_values(const StoredTensor& left, const StoredTensor& right) {
  if (left.dtype != right.dtype || left.bytes.size() != right.bytes.size()) {
    return false;
  }
  for (std::size_t offset = 0; offset < left.bytes.size(); offset += kMiB) {
    const std::size_t size = std::min(kMiB, left.bytes.size() - offset);
    const bool same = std::memcmp(&left.bytes[offset], &right.bytes[offset], size) == 0;
    left.file->release(left.bytes.subspan(offset, size));
    right.file->release(right.bytes.subspan(offset, size));
    if (!same) {
      return false;
    }
  }
  return true;
}

// Multimodal checkpoints nest the language model, and drafters often have no prefix at all.
std::string find_root(const Safetensors& checkpoint) {
  for (const std::string root : {"model.language_model.", "language_model.model.", "model."}) {
    const auto next = checkpoint.tensors().lower_bound(root);
    if (next != checkpoint.tensors().end() && next->first.starts_with(root)) {
      return root;
    }
  }
  return "";
}

}  // namespace

std::size_t Transposition::source_of(std::size_t index) const {
  if (index < first) {
    return index;
  }
  const std::size_t within_run = (index - first) % (outer * inner * unit);
  const std::size_t slot = within_run / unit;
  return index - within_run + (slot % outer * inner + slot / outer) * unit + within_run % unit;
}

TensorMapper::TensorMapper(ModelConfig& config, const Safetensors& checkpoint)
    : model_(&config),
      checkpoint_(&checkpoint),
      root_(find_root(checkpoint)),
      source_prefix_(root_) {}

void TensorMapper::enter(std::string target_prefix, std::string source_prefix) {
  target_prefix_ = std::move(target_prefix);
  source_prefix_ = std::move(source_prefix);
}

void TensorMapper::enter_layer(std::size_t layer) {
  enter(fmt::format("blk.{}.", layer), fmt::format("{}layers.{}.", root_, layer));
}

const StoredTensor* TensorMapper::find(const std::string& source) const {
  const auto entry = checkpoint_->tensors().find(source_prefix_ + source);
  return entry == checkpoint_->tensors().end() ? nullptr : &entry->second;
}

void TensorMapper::leave_out(const std::string& source_start) {
  left_out_.insert(source_prefix_ + source_start);
}

const StoredTensor& TensorMapper::require(const std::string& source) const {
  const StoredTensor* tensor = find(source);
  if (tensor == nullptr) {
    fail(ErrorCode::kBadModel,
         "{} lacks the tensor {}, which its config.json calls for; download the model again",
         checkpoint_->folder().string(), source_prefix_ + source);
  }
  return *tensor;
}

std::vector<std::int64_t> TensorMapper::take_integers(const std::string& source,
                                                      std::size_t count) {
  const StoredTensor& tensor = require(source);
  const bool fits = tensor.dtype == "I64" && tensor.bytes.size() == count * sizeof(std::int64_t);
  std::vector<std::int64_t> values(fits ? count : 0);
  if (fits) {
    tensor.file->copy(tensor.bytes, std::as_writable_bytes(std::span(values)).data());
  }
  if (!fits || std::ranges::any_of(values, [](std::int64_t value) { return value < 0; })) {
    fail(ErrorCode::kBadModel,
         "the tensor {} in {} should hold {} whole numbers, as config.json says; download both "
         "from one source",
         source_prefix_ + source, tensor.file->path().string(), count);
  }
  used_.insert(source_prefix_ + source);
  return values;
}

SourceRows TensorMapper::take(const std::string& source, const Shape& shape) {
  const std::string name = source_prefix_ + source;
  const StoredTensor* tensor = &require(source);
  if (!tensor->type) {
    fail(ErrorCode::kUnsupported,
         "{} stores the tensor {} as {:?}; get the model's F32, F16 or BF16 weights",
         tensor->file->path().string(), name, tensor->dtype);
  }
  if (tensor->shape != shape) {
    fail(ErrorCode::kBadModel,
         "the tensor {} in {} has the shape {}, but config.json calls for {}; download both "
         "from one source",
         name, tensor->file->path().string(), tensor->shape, shape);
  }
  used_.insert(name);
  return {name, tensor};
}

TensorMapping& TensorMapper::add_joined(const std::string& target, const Shape& shape,
                                        std::vector<SourceRows> sources) {
  TensorPlan plan{target_prefix_ + target};
  std::ranges::reverse_copy(shape, plan.shape.begin());
  map_.mapped.push_back({std::move(plan), std::move(sources)});
  return map_.mapped.back();
}

TensorMapping& TensorMapper::add(const std::string& target, const std::string& source,
                                 const Shape& shape) {
  return add_joined(target, shape, {take(source, shape)});
}

TensorMapping& TensorMapper::add_matrix(const std::string& target, const std::string& source,
                                        std::size_t rows, std::size_t columns) {
  return add(target + ".weight", source + ".weight", {rows, columns});
}

TensorMapping& TensorMapper::add_norm(const std::string& target, const std::string& source,
                                      std::size_t size) {
  TensorMapping& norm = add(target + ".weight", source + ".weight", {size});
  norm.change = norm_change_;
  return norm;
}

void TensorMapper::add_computed(ComputedTensor tensor) {
  map_.computed.push_back(std::move(tensor));
}

void TensorMapper::add_ends(bool has_norm) {
  enter("", root_);
  const StoredTensor* embedding =
      add_matrix("token_embd", "embed_tokens", model_->vocabulary_size, model_->width)
          .sources[0]
          .tensor;
  if (has_norm) {
    add_norm("output_norm", "norm", model_->width);
  }
  enter("", root_.starts_with("language_model.") ? "language_model." : "");
  // Some tied checkpoints store the embedding a second time, as the output.
  const StoredTensor* output = find("lm_head.weight");
  if (model_->tied_output && (output == nullptr || have_same_values(*output, *embedding))) {
    leave_out("lm_head.weight");
  } else {
    add_matrix("output", "lm_head", model_->vocabulary_size, model_->width);
  }
  enter("", root_);
}

// Also the parts for images and sound, and tables that are computed at load.
bool TensorMapper::is_left_out(const std::string& name) const {
  constexpr std::string_view kNested = "language_model.";
  const bool is_other_medium = root_.find(kNested) != std::string::npos &&
                               name.find(kNested) == std::string::npos &&
                               !name.starts_with("lm_head.");
  return is_other_medium || name.ends_with(".rotary_emb.inv_freq") ||
         std::ranges::any_of(left_out_,
                             [&](const std::string& start) { return name.starts_with(start); });
}

TensorMap TensorMapper::finish() && {
  for (const auto& [name, tensor] : checkpoint_->tensors()) {
    if (!used_.contains(name) && !is_left_out(name)) {
      fail(ErrorCode::kUnsupported,
           "{} holds the tensor {:?}, which has no place in the {} model of its config.json; "
           "choose another model, or a GGUF of this one",
           tensor.file->path().string(), name, model_->architecture);
    }
  }
  return std::move(map_);
}

TensorMap map_tensors(ModelConfig& config, const Safetensors& checkpoint) {
  TensorMapper mapper(config, checkpoint);
  config.map_tensors(mapper);
  if (const auto bytes = std::as_bytes(std::span(config.rope_divisors)); !bytes.empty()) {
    mapper.add_computed(
        {{"rope_freqs.weight", GGML_TYPE_F32, {config.rope_divisors.size(), 1, 1, 1}},
         {bytes.begin(), bytes.end()}});
  }
  return std::move(mapper).finish();
}

}  // namespace cairn
