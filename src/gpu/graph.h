#pragma once

#include <ggml-cpp.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <vector>

#include "gpu/part.h"
#include "program/ops.h"

namespace cairn::gpu {

// A node of a ggml graph, or memory that one reads.
using Node = ggml_tensor*;
using Extents = std::initializer_list<std::size_t>;

inline std::size_t extent(const ggml_tensor* node, std::size_t axis) {
  return static_cast<std::size_t>(node->ne[axis]);
}

// A context with room for that many tensors, but not for their data.
ggml_context_ptr make_context(std::size_t tensors, std::size_t more_bytes = 0);
Node make_tensor(ggml_context* context, ggml_type type, Extents extents);

// A ggml graph, with what the host must give it and take from it for each part. Nodes run in the
// order in which they are added, which is all that orders a write to the cache and a later read.
class Graph {
 public:
  using Fill = std::function<void(const Part&, std::span<std::int32_t>)>;
  struct Indices {
    Node node;
    Fill fill;
  };
  struct Crossing {
    Value value;
    Node node;
  };
  // New rows for the host's pages, ready to encode.
  struct Stored {
    std::size_t kv_layer;
    Node keys;
    Node values;
  };

  explicit Graph(std::size_t most_nodes);

  ggml_context* context() const { return context_.get(); }
  ggml_cgraph* nodes() const { return nodes_; }

  // Appends it after whatever it needs.
  Node add(Node node);
  Node input(ggml_type type, Extents extents);
  // An input that `fill` writes, from zeros, before each run.
  Node indices(std::size_t count, Fill fill);
  // Keeps it for the host to read.
  Node output(Node node);

  Node contiguous(Node node) const;
  Node reshape(Node node, Extents extents) const;
  // `count` entries along an axis.
  Node slice(Node node, std::size_t axis, std::size_t first, std::size_t count) const;
  // Axis i of the result is axis order[i] of `node`.
  Node arrange(Node node, std::initializer_list<int> order) const;
  // `head` may be null.
  Node join(Node head, Node tail, int axis) const;
  Node repeat(Node node, Extents extents) const;
  // The sum along an axis with few entries.
  Node sum_slices(Node node, std::size_t axis) const;
  // A product summed in F32, which devices otherwise may not do.
  Node precise_product(Node matrix, Node factors) const;

  std::vector<Indices> index_inputs;
  std::vector<Crossing> value_inputs;
  std::vector<Crossing> value_outputs;
  std::vector<Stored> stored;

 private:
  ggml_context_ptr context_;
  ggml_cgraph* nodes_;
};

}  // namespace cairn::gpu
