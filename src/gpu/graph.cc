#include "gpu/graph.h"

#include <algorithm>
#include <array>
#include <utility>

namespace cairn::gpu {
namespace {

std::array<std::int64_t, 4> padded(Extents extents) {
  std::array<std::int64_t, 4> all = {1, 1, 1, 1};
  std::ranges::copy(extents, all.begin());
  return all;
}

}  // namespace

ggml_context_ptr make_context(std::size_t tensors, std::size_t more_bytes) {
  return ggml_context_ptr(
      ggml_init({tensors * ggml_tensor_overhead() + more_bytes, nullptr, /*no_alloc=*/true}));
}

Node make_tensor(ggml_context* context, ggml_type type, Extents extents) {
  return ggml_new_tensor(context, type, 4, padded(extents).data());
}

Graph::Graph(std::size_t most_nodes)
    : context_(make_context(most_nodes, ggml_graph_overhead_custom(most_nodes, false))),
      nodes_(ggml_new_graph_custom(context(), most_nodes, false)) {}

Node Graph::add(Node node) {
  ggml_build_forward_expand(nodes_, node);
  return node;
}

Node Graph::input(ggml_type type, Extents extents) {
  Node node = make_tensor(context(), type, extents);
  ggml_set_input(node);
  return add(node);
}

Node Graph::indices(std::size_t count, Fill fill) {
  index_inputs.push_back({input(GGML_TYPE_I32, {count}), std::move(fill)});
  return index_inputs.back().node;
}

Node Graph::output(Node node) {
  node = contiguous(node);
  ggml_set_output(node);
  if (node->view_src != nullptr) {
    ggml_set_output(node->view_src);
  }
  return add(node);
}

Node Graph::contiguous(Node node) const {
  return ggml_is_contiguous(node) ? node : ggml_cont(context(), node);
}

Node Graph::reshape(Node node, Extents extents) const {
  const auto all = padded(extents);
  node = contiguous(node);
  // A needless node would keep a device from fusing its neighbours.
  return std::ranges::equal(all, node->ne)
             ? node
             : ggml_reshape_4d(context(), node, all[0], all[1], all[2], all[3]);
}

Node Graph::slice(Node node, std::size_t axis, std::size_t first, std::size_t count) const {
  if (count == extent(node, axis)) {
    return node;
  }
  auto all = std::to_array(node->ne);
  all.at(axis) = static_cast<std::int64_t>(count);
  return ggml_view_4d(context(), node, all[0], all[1], all[2], all[3], node->nb[1], node->nb[2],
                      node->nb[3], first * node->nb[axis]);
}

Node Graph::arrange(Node node, std::initializer_list<int> order) const {
  std::array<int, 4> targets = {0, 1, 2, 3};
  int target = 0;
  for (const int source : order) {
    targets.at(static_cast<std::size_t>(source)) = target++;
  }
  return ggml_permute(context(), node, targets[0], targets[1], targets[2], targets[3]);
}

Node Graph::join(Node head, Node tail, int axis) const {
  return head == nullptr ? tail : ggml_concat(context(), head, tail, axis);
}

Node Graph::repeat(Node node, Extents extents) const {
  const auto all = padded(extents);
  return std::ranges::equal(all, node->ne)
             ? node
             : ggml_repeat_4d(context(), node, all[0], all[1], all[2], all[3]);
}

Node Graph::sum_slices(Node node, std::size_t axis) const {
  Node sum = slice(node, axis, 0, 1);
  for (std::size_t index = 1; index < extent(node, axis); ++index) {
    sum = ggml_add(context(), sum, slice(node, axis, index, 1));
  }
  return sum;
}

Node Graph::precise_product(Node matrix, Node factors) const {
  Node product = ggml_mul_mat(context(), matrix, factors);
  ggml_mul_mat_set_prec(product, GGML_PREC_F32);
  return product;
}

}  // namespace cairn::gpu
