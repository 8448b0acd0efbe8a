#include "cpu/cpu_memory.h"

#include <variant>

#include "base/machine.h"
#include "cpu/attention.h"
#include "cpu/block_selector.h"
#include "cpu/delta_net.h"
#include "cpu/experts.h"
#include "cpu/linear.h"
#include "cpu/recurrent_undo.h"
#include "cpu/table_reader.h"
#include "cpu/workspace.h"

namespace cairn {
namespace {

std::size_t vector_floats(const Op& any) {
  std::size_t floats = 0;
  if (const auto* norm = std::get_if<op::RmsNorm>(&any)) {
    floats = norm->norm.weight.size();
  } else if (const auto* linear = std::get_if<op::Linear>(&any)) {
    for (const op::Linear::Projection& projection : linear->projections) {
      floats += projection.bias.size();
    }
  } else if (const auto* net = std::get_if<op::DeltaNet>(&any)) {
    floats = net->convolution.size();
  } else if (const auto* convolution = std::get_if<op::SpanConvolution>(&any)) {
    floats = convolution->base.size();
  } else if (const auto* causal = std::get_if<op::CausalConvolution>(&any)) {
    floats = causal->weights.size();
  } else if (const auto* streams = std::get_if<op::NormStreams>(&any)) {
    floats = streams->norms.size() * streams->norms.front().weight.size();
  }
  return floats;
}

std::size_t vector_bytes(const Program& program) {
  std::size_t bytes = 0;
  for (const Op& any : program.ops) {
    bytes += vector_floats(any) * sizeof(float);
  }
  return bytes;
}

}  // namespace

std::size_t thread_count(const CpuOptions& options) {
  return options.threads > 0 ? options.threads : usable_cores();
}

std::size_t cpu_weight_bytes(const Program& program, const CpuOptions& options) {
  std::size_t bytes = PackedWeights::resident_bytes(LinearRunner::all_matrices(program),
                                                    find_kernels(options.instruction_set));
  bytes += vector_bytes(program);
  for (const Program& side : program.sides) {
    bytes += vector_bytes(side);
  }
  return mapped_bytes(bytes);
}

ExpertFootprint expert_footprint(const Program& program, const CpuOptions& options) {
  const Kernels& kernels = find_kernels(options.instruction_set);
  const std::vector<ExpertLayout> layouts = expert_layouts(program, kernels);
  ExpertFootprint footprint;
  if (layouts.empty()) {
    return footprint;
  }
  for (const ExpertLayout& layout : layouts) {
    footprint.experts += layout.experts;
    footprint.bytes += layout.experts * layout.bytes;
  }
  footprint.resident_bytes = PackedWeights::resident_bytes(tensors_in(layouts), kernels);
  footprint.scratch_bytes = ExpertCache::scratch_bytes(layouts, thread_count(options));
  footprint.undo_bytes = RecurrentUndo(program).bytes_per_sequence();
  for (const Program& side : program.sides) {
    footprint.undo_bytes += RecurrentUndo(side).bytes_per_sequence();
  }
  return footprint;
}

std::size_t cpu_scratch_bytes(const Program& program, const CpuOptions& options, std::size_t rows,
                              std::size_t outputs) {
  const std::size_t threads = thread_count(options);
  std::size_t bytes = LinearRunner::scratch_bytes(program, threads, rows) +
                      ExpertRunner::scratch_bytes(program, threads, rows) +
                      AttentionRunner::scratch_bytes(program, threads, rows) +
                      DeltaNetRunner::scratch_bytes(program, threads, rows) +
                      BlockSelector::scratch_bytes(program, threads) +
                      TableReader::scratch_bytes(program, rows);
  for (std::size_t index = 0; index < program.widths.size(); ++index) {
    bytes += mapped_bytes(Workspace::value_bytes(program, {index}, rows, outputs));
  }
  for (const Program& side : program.sides) {
    bytes += cpu_scratch_bytes(side, options, rows, outputs);
  }
  return bytes;
}

}  // namespace cairn
