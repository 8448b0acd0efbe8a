#include "gpu/probe.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <stdexcept>
#include <variant>

#include "gpu/graph.h"

namespace cairn::gpu {
namespace {

constexpr std::size_t kColumns = 512;  // Whole blocks of every type.
// Odd, since kernels can be right on whole tiles and wrong at an edge, as on lavapipe.
constexpr std::size_t kWeightRows = 67;
constexpr std::size_t kManyRows = 64;
constexpr std::size_t kKeys = 256;
constexpr std::size_t kMostNodes = 16;

struct Matrix {
  Node node;
  std::vector<std::byte> bytes;
  std::vector<float> values;  // What the bytes stand for.

  std::span<const float> row(std::size_t index) const {
    return std::span(values).subspan(index * extent(node, 0), extent(node, 0));
  }
};

// An op's inputs and result, and that result by plain arithmetic.
struct Trial {
  Graph graph{kMostNodes};
  std::vector<Matrix> inputs;
  Node result = nullptr;
  std::vector<double> expected;
};

void encode(Matrix& matrix) {
  const ggml_tensor* node = matrix.node;
  const std::vector<float> importance(extent(node, 0), 1);
  matrix.bytes.resize(ggml_nbytes(node));
  ggml_quantize_chunk(node->type, matrix.values.data(), matrix.bytes.data(), 0, node->ne[1],
                      node->ne[0],
                      ggml_quantize_requires_imatrix(node->type) ? importance.data() : nullptr);
  decode_values(node->type, matrix.bytes.data(), matrix.values);
}

Matrix random_matrix(Node node, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  Matrix matrix{node, {}, std::vector<float>(static_cast<std::size_t>(ggml_nelements(node)))};
  std::ranges::generate(matrix.values, [&] { return uniform(random); });
  encode(matrix);
  return matrix;
}

double dot(std::span<const float> one, std::span<const float> other) {
  return std::inner_product(one.begin(), one.end(), other.begin(), 0.0);
}

void fill_product(Trial& trial) {
  const Matrix weights = random_matrix(trial.result->src[0], 1);
  const Matrix input = random_matrix(trial.result->src[1], 2);
  for (std::size_t row = 0; row < extent(input.node, 1); ++row) {
    for (std::size_t channel = 0; channel < kWeightRows; ++channel) {
      trial.expected.push_back(dot(weights.row(channel), input.row(row)));
    }
  }
  trial.inputs = {weights, input};
}

// Scores then spread by about 1, so that the result depends on them.
float score_scale(std::size_t head_size) {
  return 3 / std::sqrt(static_cast<float>(head_size));
}

// The queries are those of the last keys, and see no later one.
void fill_attention(Trial& trial) {
  const Matrix queries = random_matrix(trial.result->src[0], 1);
  const Matrix keys = random_matrix(trial.result->src[1], 2);
  const Matrix values = random_matrix(trial.result->src[2], 3);
  const std::size_t size = extent(queries.node, 0);
  const std::size_t rows = extent(queries.node, 1);
  Matrix mask{trial.result->src[3],
              {},
              std::vector<float>(rows * kKeys, -std::numeric_limits<float>::infinity())};
  for (std::size_t row = 0; row < rows; ++row) {
    std::vector<double> mixed(size);
    double total = 0;
    for (std::size_t key = 0; key <= kKeys - rows + row; ++key) {
      mask.values[row * kKeys + key] = 0;
      const double weight = std::exp(score_scale(size) * dot(queries.row(row), keys.row(key)));
      total += weight;
      std::ranges::transform(mixed, values.row(key), mixed.begin(),
                             [&](double sum, float value) { return sum + weight * value; });
    }
    for (const double sum : mixed) {
      trial.expected.push_back(sum / total);
    }
  }
  encode(mask);
  trial.inputs = {queries, keys, values, mask};
}

Node make_op(const Probe& probe, Graph& graph) {
  Node rows = graph.input(GGML_TYPE_F32, {probe.width, probe.rows});
  if (probe.kind == Probe::Kind::kProduct) {
    return ggml_mul_mat(graph.context(), graph.input(probe.type, {probe.width, kWeightRows}), rows);
  }
  Node keys = graph.input(probe.type, {probe.width, kKeys});
  Node values = graph.input(probe.type, {probe.width, kKeys});
  Node mixed = ggml_flash_attn_ext(graph.context(), rows, keys, values,
                                   graph.input(GGML_TYPE_F16, {kKeys, probe.rows}),
                                   score_scale(probe.width), 0, 0);
  ggml_flash_attn_ext_set_prec(mixed, GGML_PREC_F32);
  return mixed;
}

// A queue that fails is not freed, since that may throw again.
std::vector<float> compute(const Trial& trial, ggml_backend_dev_t device) {
  for (const Matrix& input : trial.inputs) {
    ggml_backend_tensor_set(input.node, input.bytes.data(), 0, input.bytes.size());
  }
  ggml_backend_t queue = ggml_backend_dev_init(device, nullptr);
  if (queue == nullptr ||
      ggml_backend_graph_compute_async(queue, trial.graph.nodes()) != GGML_STATUS_SUCCESS) {
    throw std::runtime_error("it runs no graph");
  }
  ggml_backend_synchronize(queue);
  ggml_backend_free(queue);
  std::vector<float> found(trial.expected.size());
  ggml_backend_tensor_get(trial.result, found.data(), 0, ggml_nbytes(trial.result));
  return found;
}

}  // namespace

std::string Probe::name() const {
  return kind == Kind::kAttention
             ? fmt::format("attention with heads of {}", width)
             : fmt::format("a product of {} weights and {}", ggml_type_name(type),
                           rows == 1 ? "one row" : "many rows");
}

std::set<Probe> probes_for(const Program& program) {
  std::set<Probe> probes;
  for (const Op& any : program.ops) {
    for (const Tensor* weight : weight_matrices(any)) {
      probes.insert({Probe::Kind::kProduct, weight->type, kColumns, 1});
      probes.insert({Probe::Kind::kProduct, weight->type, kColumns, kManyRows});
    }
    if (const auto* attention = std::get_if<op::Attention>(&any)) {
      probes.insert({Probe::Kind::kAttention, GGML_TYPE_F16, attention->kv.head_size, kManyRows});
    }
  }
  for (const Program& side : program.sides) {
    probes.merge(probes_for(side));
  }
  return probes;
}

std::optional<double> relative_error(const Probe& probe, ggml_backend_dev_t device) {
  Trial trial;
  trial.result = trial.graph.output(make_op(probe, trial.graph));
  if (!ggml_backend_dev_supports_op(device, trial.result)) {
    return std::nullopt;
  }
  const ggml_backend_buffer_ptr memory(ggml_backend_alloc_ctx_tensors_from_buft(
      trial.graph.context(), ggml_backend_dev_buffer_type(device)));
  if (!memory) {
    return std::nullopt;
  }
  probe.kind == Probe::Kind::kProduct ? fill_product(trial) : fill_attention(trial);
  const std::vector<float> found = compute(trial, device);
  double error = 0;
  double size = 0;
  for (std::size_t index = 0; index < found.size(); ++index) {
    error += std::pow(found[index] - trial.expected[index], 2);
    size += std::pow(trial.expected[index], 2);
  }
  return std::sqrt(error / size);
}

}  // namespace cairn::gpu
