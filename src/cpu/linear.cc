#include "cpu/linear.h"

#include <algorithm>
#include <iterator>
#include <unordered_set>
#include <variant>
#include <vector>

namespace cairn {
namespace {

std::vector<const Tensor*> matrices_of(const Program& program) {
  std::vector<const Tensor*> tensors;
  for (const Op& any : program.ops) {
    std::ranges::copy(weight_matrices(any), std::back_inserter(tensors));
  }
  return tensors;
}

std::size_t widest_input(const Program& program) {
  std::size_t columns = 0;
  for (const Tensor* tensor : matrices_of(program)) {
    columns = std::max(columns, tensor->columns());
  }
  return columns;
}

constexpr std::array kRoundedFormats = {InputFormat::kSmallBlocks, InputFormat::kSuperBlocks};

}  // namespace

LinearRunner::LinearRunner(const Program& program, const PackedWeights& weights,
                           Workspace& workspace)
    : workspace_(&workspace), weights_(weights), widest_input_(widest_input(program)) {
  scratch_.reserve(workspace.threads.size(), kMatmulScratchBytes);
}

std::vector<const Tensor*> LinearRunner::all_matrices(const Program& program) {
  std::vector<const Tensor*> tensors = matrices_of(program);
  for (const Program& side : program.sides) {
    std::ranges::copy(matrices_of(side), std::back_inserter(tensors));
  }
  std::unordered_set<const Tensor*> seen;
  std::erase_if(tensors, [&](const Tensor* tensor) { return !seen.insert(tensor).second; });
  return tensors;
}

std::size_t LinearRunner::scratch_bytes(const Program& program, std::size_t threads,
                                        std::size_t rows) {
  return ThreadScratch::bytes_for(threads, kMatmulScratchBytes) +
         kRoundedFormats.size() * mapped_bytes(input_chunk_bytes(widest_input(program), rows)) +
         std::tuple_size_v<decltype(outputs_)> *
             ThreadScratch::bytes_for(threads, tile_output_bytes(rows));
}

void LinearRunner::reserve(std::size_t rows) {
  for (const InputFormat format : kRoundedFormats) {
    inputs_[format_index(format)].reserve(input_chunk_bytes(widest_input_, rows));
  }
  for (ThreadScratch& output : outputs_) {
    output.reserve(workspace_->threads.size(), tile_output_bytes(rows));
  }
}

void LinearRunner::quantize(Value input, const Matrix& matrix,
                            std::array<bool, kInputFormats>& done) {
  const InputFormat format = matrix.kernel->input;
  if (format == InputFormat::kFloat || std::exchange(done[format_index(format)], true)) {
    return;
  }
  Workspace& space = *workspace_;
  auto* chunks = inputs_[format_index(format)].as<InputChunk>();
  space.for_each_row([&](std::size_t row, std::size_t) {
    space.kernels.rows.quantize(space.row(input, row), space.width(input), format, chunks + row,
                                space.rows);
  });
}

float* LinearRunner::multiply(Value input, const Matrix& matrix, std::size_t tile,
                              std::size_t thread, std::size_t output) {
  auto* products = outputs_[output].of<float>(thread);
  matrix.kernel->multiply({
      .type = matrix.tensor->type,
      .weights = matrix.tile_data(tile),
      .rows = matrix.tile_rows(tile),
      .columns = matrix.tensor->columns(),
      .tokens = workspace_->rows,
      .floats = workspace_->row(input, 0),
      .chunks = inputs_[format_index(matrix.kernel->input)].as<InputChunk>(),
      .output = products,
      .scratch = scratch_.of<std::byte>(thread),
  });
  return products;
}

void LinearRunner::run(const op::Linear& op, std::span<const Token> wanted) {
  Workspace& space = *workspace_;
  std::array<bool, kInputFormats> quantized = {};
  std::size_t tiles = 0;
  for (const op::Linear::Projection& projection : op.projections) {
    quantize(op.input, weights_[projection.weight], quantized);
    tiles += weights_[projection.weight].tiles();
  }
  space.threads.for_each(tiles, [&](std::size_t tile, std::size_t thread) {
    const auto is_in_tile = [&](Token channel) {
      return static_cast<std::size_t>(channel) / kTileRows == tile;
    };
    if (!wanted.empty() && std::ranges::none_of(wanted, is_in_tile)) {
      return;
    }
    auto projection = op.projections.begin();
    for (; tile >= divide_up(projection->weight->rows(), kTileRows); ++projection) {
      tile -= divide_up(projection->weight->rows(), kTileRows);
    }
    const Matrix& matrix = weights_[projection->weight];
    const std::size_t first = tile * kTileRows;
    const std::size_t count = matrix.tile_rows(tile);
    float* products = multiply(op.input, matrix, tile, thread, 0);
    for (std::size_t row = 0; row < space.rows; ++row, products += kTileRows) {
      float* output = space.row(projection->output, row) + first;
      if (!projection->bias.empty()) {
        space.kernels.rows.add(products, &projection->bias[first], count, products);
      }
      if (projection->accumulate) {
        space.kernels.rows.add(products, output, count, output);
      } else {
        std::copy_n(products, count, output);
      }
    }
  });
}

void LinearRunner::run(const op::GatedLinear& op) {
  Workspace& space = *workspace_;
  const Matrix& gate = weights_[op.gate];
  const Matrix& up = weights_[op.up];
  std::array<bool, kInputFormats> quantized = {};
  quantize(op.input, gate, quantized);
  quantize(op.input, up, quantized);
  const RowKernels::Gate gate_by = space.kernels.rows.gate_by(op.activation);
  space.threads.for_each(gate.tiles(), [&](std::size_t tile, std::size_t thread) {
    const float* gates = multiply(op.input, gate, tile, thread, 0);
    const float* values = multiply(op.input, up, tile, thread, 1);
    for (std::size_t row = 0; row < space.rows; ++row) {
      gate_by(values + row * kTileRows, gates + row * kTileRows, gate.tile_rows(tile),
              space.row(op.output, row) + tile * kTileRows);
    }
  });
}

}  // namespace cairn
