#include "weights/convert/convert.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/thread_pool.h"
#include "weights/convert/chat_settings.h"
#include "weights/convert/model_config.h"
#include "weights/convert/tensor_map.h"
#include "weights/convert/vocabulary.h"
#include "weights/quantization.h"
#include "weights/tensor.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

// A batch of tasks is encoded in parallel and then written, which bounds memory.
constexpr std::size_t kTaskValues = std::size_t{1} << 16;
constexpr std::size_t kBatchTasksPerThread = 16;

const Quantization& quantization_named(std::string_view tag) {
  if (const Quantization* mix = find_quantization(tag)) {
    return *mix;
  }
  std::vector<std::string_view> tags;
  for (const Quantization& mix : quantizations()) {
    tags.push_back(mix.tag);
  }
  fail(ErrorCode::kInvalidArgument, "cannot convert to {:?}; choose one of {}", tag,
       fmt::join(tags, ", "));
}

std::size_t row_bytes_of(const TensorMapping& tensor, const SourceRows& source) {
  return tensor.source_columns() * ggml_type_size(source.tensor->type.value_or(GGML_TYPE_F32));
}

// Reading, unlike mapping, leaves nothing resident, and it aligns the values.
std::vector<float> read_rows(const TensorMapping& tensor, const SourceRows& share,
                             std::size_t first, std::size_t rows) {
  const StoredTensor& source = *share.tensor;
  const std::size_t row_bytes = row_bytes_of(tensor, share);
  const std::size_t run = tensor.rows.changes_order() ? 1 : rows;
  std::vector<std::byte> stored(rows * row_bytes);
  for (std::size_t row = 0; row < rows; row += run) {
    const std::size_t offset = (share.first + tensor.rows.source_of(first + row)) * row_bytes;
    source.file->copy(source.bytes.subspan(offset, run * row_bytes), &stored[row * row_bytes]);
  }
  std::vector<float> values(rows * tensor.source_columns());
  decode_values(*source.type, stored.data(), values);
  return values;
}

std::vector<float> read_whole_rows(const TensorMapping& tensor, const SourceRows& source,
                                   std::size_t first, std::size_t rows) {
  std::vector<float> left = read_rows(tensor, source, first, rows);
  if (!tensor.right_half) {
    return left;
  }
  const std::vector<float> right = read_rows(tensor, *tensor.right_half, first, rows);
  const std::size_t half = tensor.source_columns();
  std::vector<float> values(2 * left.size());
  for (std::size_t start = 0; start < left.size(); start += half) {
    std::copy_n(&left[start], half, &values[2 * start]);
    std::copy_n(&right[start], half, &values[2 * start + half]);
  }
  return values;
}

void transform_rows(const TensorMapping& tensor, std::vector<float>& values) {
  if (tensor.columns.changes_order()) {
    const std::vector<float> stored = values;
    for (std::size_t start = 0; start < values.size(); start += tensor.plan.columns()) {
      for (std::size_t column = 0; column < tensor.plan.columns(); ++column) {
        values[start + column] = stored[start + tensor.columns.source_of(column)];
      }
    }
  }
  if (tensor.change != ValueChange::kNone) {
    for (float& value : values) {
      value = tensor.change == ValueChange::kAddOne ? value + 1 : -std::exp(value);
    }
  }
  if (tensor.scale != 1) {
    for (float& value : values) {
      value *= tensor.scale;
    }
  }
}

// F16, which also holds the scales of the block types, would turn large values into infinities.
void check_range(const TensorMapping& tensor, const SourceRows& source,
                 std::span<const float> values) {
  const bool wide = tensor.plan.type == GGML_TYPE_F32 || tensor.plan.type == GGML_TYPE_BF16;
  const float limit = wide ? std::numeric_limits<float>::max() : 65504.0F;
  for (const float value : values) {
    if (std::abs(value) <= limit) {
      continue;
    }
    if (std::isfinite(value)) {
      fail(ErrorCode::kUnsupported,
           "the tensor {} holds {}, which is too large for {}; convert to BF16", source.name, value,
           ggml_type_name(tensor.plan.type));
    }
    fail(ErrorCode::kBadModel, "{} is damaged: the tensor {} holds {}; download it again",
         source.tensor->file->path().string(), source.name, value);
  }
}

// Calls `advance` with the bytes of the source that each batch consumed.
void write_rows(const TensorMapping& tensor, const SourceRows& source, ThreadPool& threads,
                GgufWriter& writer, const std::function<void(std::size_t)>& advance) {
  const TensorPlan& plan = tensor.plan;
  const std::size_t task_rows = divide_up(kTaskValues, plan.columns());
  const std::size_t batch_rows = task_rows * kBatchTasksPerThread * threads.size();
  std::vector<std::byte> encoded;
  for (std::size_t first = 0; first < tensor.rows_of(source); first += batch_rows) {
    const std::size_t rows = std::min(batch_rows, tensor.rows_of(source) - first);
    encoded.resize(rows * plan.row_bytes());
    threads.for_each(divide_up(rows, task_rows), [&](std::size_t task, std::size_t /*thread*/) {
      const std::size_t row = task * task_rows;
      std::vector<float> values =
          read_whole_rows(tensor, source, first + row, std::min(task_rows, rows - row));
      transform_rows(tensor, values);
      check_range(tensor, source, values);
      encode_rows(plan.type, values, plan.columns(), &encoded[row * plan.row_bytes()]);
    });
    writer.append(encoded);
    advance(rows * row_bytes_of(tensor, source));
  }
}

// Chooses each tensor's type, and returns the file's tensors: those mapped, then those computed.
std::vector<TensorPlan> plan_file(const Quantization& mix, Metadata& metadata, TensorMap& tensors) {
  std::vector<TensorPlan> plans;
  plans.reserve(tensors.mapped.size() + tensors.computed.size());
  for (const TensorMapping& tensor : tensors.mapped) {
    plans.push_back(tensor.plan);
  }
  assign_types(mix, metadata, plans);
  for (std::size_t index = 0; index < plans.size(); ++index) {
    tensors.mapped[index].plan.type = plans[index].type;
  }
  for (const ComputedTensor& tensor : tensors.computed) {
    plans.push_back(tensor.plan);
  }
  return plans;
}

// A drafter works on its target's ids. Its vocabulary, if it has one, only tells a wrong target.
void add_drafter_vocabulary(const fs::path& folder, const JsonValue& config_json,
                            ModelConfig& config) {
  try {
    Metadata metadata = config.metadata;
    add_vocabulary(folder, config_json, config.vocabulary_size, metadata);
    config.metadata = std::move(metadata);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kIo) {
      throw;
    }
    config.metadata.set_text("tokenizer.ggml.model", "none");
  }
}

std::string name_of_folder(const fs::path& folder) {
  // The last separator makes "model", "model/" and "model/." alike.
  return (fs::absolute(folder) / "").lexically_normal().parent_path().filename().string();
}

}  // namespace

void convert_to_gguf(const fs::path& folder, std::string_view quantization, const fs::path& output,
                     const std::function<void(std::size_t done, std::size_t total)>& progress) {
  const Quantization& mix = quantization_named(quantization);
  const JsonValue config_json = JsonValue::read(folder / "config.json");
  ModelConfig config = read_model_config(config_json);
  const Safetensors checkpoint(folder);
  TensorMap tensors = map_tensors(config, checkpoint);

  config.metadata.set_text("general.type", "model");
  config.metadata.set_text("general.name", name_of_folder(folder));
  config.metadata.set_count("cairn.converter.version", kConverterVersion);
  if (config.is_drafter) {
    add_drafter_vocabulary(folder, config_json, config);
  } else {
    add_vocabulary(folder, config_json, config.vocabulary_size, config.metadata);
    add_chat_settings(folder, config.metadata);
  }
  const std::vector<TensorPlan> plans = plan_file(mix, config.metadata, tensors);

  std::size_t total = 0;
  for (const TensorMapping& tensor : tensors.mapped) {
    for (const SourceRows& source : tensor.sources) {
      total += tensor.rows_of(source) * row_bytes_of(tensor, source);
    }
  }
  std::size_t done = 0;
  const auto advance = [&](std::size_t bytes) {
    done += bytes;
    if (progress) {
      progress(done, total);
    }
  };
  GgufWriter writer(output, config.metadata, plans);
  ThreadPool threads(usable_cores());
  for (const TensorMapping& tensor : tensors.mapped) {
    for (const SourceRows& source : tensor.sources) {
      write_rows(tensor, source, threads, writer, advance);
    }
  }
  for (const ComputedTensor& tensor : tensors.computed) {
    writer.append(tensor.bytes);
  }
  writer.commit();
}

std::string canonical_quantization(std::string_view tag) {
  return std::string(quantization_named(tag).tag);
}

void check_convertible(const fs::path& config_json) {
  read_model_config(JsonValue::read(config_json));
}

}  // namespace cairn
