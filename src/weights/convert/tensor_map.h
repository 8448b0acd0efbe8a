#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "weights/convert/model_config.h"
#include "weights/convert/safetensors.h"
#include "weights/gguf_writer.h"

namespace cairn {

// A reordering of rows or columns. From `first` on, each run that the source holds as
// [outer][inner][unit] becomes [inner][outer][unit]. The default changes nothing.
struct Transposition {
  std::size_t outer = 1;
  std::size_t inner = 1;
  std::size_t unit = 1;
  std::size_t first = 0;

  bool changes_order() const { return outer > 1 && inner > 1; }
  // The source index that lands at `index`.
  std::size_t source_of(std::size_t index) const;
};

enum class ValueChange { kNone, kAddOne, kNegatedExp };

// A run of rows in one of a checkpoint's tensors.
struct SourceRows {
  std::string name;
  const StoredTensor* tensor = nullptr;  // It has a type.
  std::size_t first = 0;
  std::size_t count = 0;  // 0: an equal share with the tensor's other sources.
};

// How one GGUF tensor is made from a checkpoint's.
struct TensorMapping {
  TensorPlan plan;                  // Its type is yet to be chosen. A vector is one row.
  std::vector<SourceRows> sources;  // One after another.
  Transposition rows{};             // Within each source.
  Transposition columns{};
  ValueChange change = ValueChange::kNone;
  float scale = 1;                         // Applied after the change.
  std::optional<SourceRows> right_half{};  // Of the columns, beside a single source.

  std::size_t rows_of(const SourceRows& source) const {
    return source.count > 0 ? source.count : plan.rows() / sources.size();
  }
  std::size_t source_columns() const { return plan.columns() / (right_half ? 2 : 1); }
};

// A small tensor that is worked out whole.
struct ComputedTensor {
  TensorPlan plan;
  std::vector<std::byte> bytes;
};

struct TensorMap {
  std::vector<TensorMapping> mapped;  // In layer order.
  std::vector<ComputedTensor> computed;
};

// What a family lists its tensors with. Names follow the present prefixes, shapes are PyTorch's,
// and a returned reference holds until the next tensor is added. Whatever names a source throws
// kBadModel if it is absent or misshapen.
class TensorMapper {
 public:
  using Shape = std::vector<std::size_t>;

  // It borrows both. A family may add to the model's metadata what only its tensors tell.
  TensorMapper(ModelConfig& config, const Safetensors& checkpoint);

  ModelConfig& model() const { return *model_; }
  // The prefix of the language model's tensors, such as "model.".
  const std::string& root() const { return root_; }

  void enter(std::string target_prefix, std::string source_prefix);
  void enter_layer(std::size_t layer);

  const StoredTensor* find(const std::string& source) const;
  bool has(const std::string& source) const { return find(source) != nullptr; }
  // Allows the tensors whose names begin so to go unused.
  void leave_out(const std::string& source_start);

  // A vector of 64-bit integers from 0 up.
  std::vector<std::int64_t> take_integers(const std::string& source, std::size_t count);
  SourceRows take(const std::string& source, const Shape& shape);
  TensorMapping& add_joined(const std::string& target, const Shape& shape,
                            std::vector<SourceRows> sources);
  TensorMapping& add(const std::string& target, const std::string& source, const Shape& shape);
  // These two append ".weight" to both names.
  TensorMapping& add_matrix(const std::string& target, const std::string& source, std::size_t rows,
                            std::size_t columns);
  TensorMapping& add_norm(const std::string& target, const std::string& source, std::size_t size);
  void add_computed(ComputedTensor tensor);
  // For a family that stores each norm's distance from one.
  void shift_norms() { norm_change_ = ValueChange::kAddOne; }

  // The embedding, the final norm and the output. It leaves the prefixes at the root.
  void add_ends(bool has_norm = true);

  // Throws kUnsupported if the checkpoint holds a tensor that would be lost.
  TensorMap finish() &&;

 private:
  const StoredTensor& require(const std::string& source) const;
  bool is_left_out(const std::string& name) const;

  ModelConfig* model_;
  const Safetensors* checkpoint_;
  std::string root_;
  std::string target_prefix_;
  std::string source_prefix_;
  ValueChange norm_change_ = ValueChange::kNone;
  TensorMap map_;
  std::set<std::string> used_;
  std::set<std::string> left_out_;
};

// Throws kBadModel or kUnsupported.
TensorMap map_tensors(ModelConfig& config, const Safetensors& checkpoint);

}  // namespace cairn
