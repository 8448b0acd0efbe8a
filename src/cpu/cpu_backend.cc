#include "cpu/cpu_backend.h"

#include <algorithm>
#include <variant>

#include "base/error.h"
#include "base/machine.h"
#include "cpu/attention.h"
#include "cpu/block_selector.h"
#include "cpu/causal_convolution.h"
#include "cpu/cpu_memory.h"
#include "cpu/cpu_ops.h"
#include "cpu/delta_net.h"
#include "cpu/draft_log.h"
#include "cpu/experts.h"
#include "cpu/linear.h"
#include "cpu/recurrent_undo.h"
#include "cpu/row_ops.h"
#include "cpu/span_ops.h"
#include "cpu/stream_ops.h"
#include "cpu/table_reader.h"
#include "cpu/workspace.h"

namespace cairn {
namespace {

std::unique_ptr<ExpertCache> make_expert_cache(const Program& program, const Kernels& kernels,
                                               const CpuOptions& options) {
  std::vector<ExpertLayout> layouts;
  if (options.expert_bytes) {
    layouts = expert_layouts(program, kernels);
  }
  return layouts.empty() ? nullptr
                         : std::make_unique<ExpertCache>(std::move(layouts), *options.expert_bytes,
                                                         thread_count(options));
}

PackedWeights pack_weights(const Program& program, const Kernels& kernels, ThreadPool& threads,
                           bool streams_experts) {
  std::vector<const Tensor*> tensors = LinearRunner::all_matrices(program);
  if (streams_experts) {
    for (const Tensor* streamed : tensors_in(expert_layouts(program, kernels))) {
      std::erase(tensors, streamed);
    }
  }
  return {tensors, kernels, threads, usable_memory_bytes() / 5 * 4};
}

// What a back end shares with its sides.
struct Resources {
  Resources(const Program& program, const CpuOptions& options)
      : kernels(find_kernels(options.instruction_set)),
        threads(thread_count(options)),
        experts(make_expert_cache(program, kernels, options)),
        weights(pack_weights(program, kernels, threads, experts != nullptr)) {}

  const Kernels& kernels;
  ThreadPool threads;
  const std::unique_ptr<ExpertCache> experts;  // Null unless they are streamed.
  const PackedWeights weights;
};

class CpuBackend final : public CpuOps {
 public:
  CpuBackend(const Program& program, std::shared_ptr<Resources> resources)
      : CpuOps(program),
        resources_(std::move(resources)),
        space_(program, resources_->kernels, resources_->threads),
        linear_(program, resources_->weights, space_),
        experts_(program, resources_->weights, resources_->experts.get(), space_),
        attention_(program, space_),
        delta_net_(program, space_),
        selector_(program, space_),
        draft_log_(program, space_),
        tables_(program, space_),
        undo_(program) {
    for (const Program& side : program.sides) {
      add_side(std::make_unique<CpuBackend>(side, resources_));
    }
  }

  std::string description() const override { return fmt::format("CPU ({})", space_.kernels.name); }
  ExpertMemory* expert_memory() const override { return resources_->experts.get(); }

 private:
  std::span<const float> execute(const Step& step) override {
    reserve(step);
    if (resources_->experts) {
      run_or_undo(step);
    } else {
      run_ops(0, program().ops.size(), step);
    }
    return space_.rows_of(program().logits);
  }

  void run_or_undo(const Step& step) {
    undo_.save(step, space_.threads);
    try {
      run_ops(0, program().ops.size(), step);
    } catch (...) {
      undo_.restore(step, space_.threads);
      throw;
    }
  }

  Workspace& workspace() override { return space_; }

  void run_ops(std::size_t first, std::size_t end, const Step& step) override {
    for (std::size_t index = first; index < end && space_.rows > 0; ++index) {
      if (draft_log_.covers(index)) {
        draft_log_.save(index, step);
      }
      std::visit([&](const auto& op) { run(op, step); }, program().ops[index]);
    }
  }

  std::span<const float> features() const override {
    return program().features ? space_.rows_of(*program().features) : std::span<const float>();
  }

  void replay(const Step& step) override {
    space_.rows = step.tokens().size();
    for (std::size_t index = 0; index < program().ops.size(); ++index) {
      if (!draft_log_.covers(index)) {
        continue;
      }
      draft_log_.restore(index, step);
      const Op& any = program().ops[index];
      if (const auto* net = std::get_if<op::DeltaNet>(&any)) {
        delta_net_.replay(*net, step);
      } else if (const auto* convolution = std::get_if<op::CausalConvolution>(&any)) {
        replay_convolution(*convolution, step, space_);
      } else {
        replay_delay(std::get<op::Delay>(any), step, space_);
      }
    }
  }

  void reserve(const Step& step) override {
    space_.rows = step.tokens().size();
    space_.reserve(space_.rows, step.output_rows().size());
    linear_.reserve(space_.rows);
    experts_.reserve(space_.rows);
    delta_net_.reserve(space_.rows);
    attention_.begin(step);
    draft_log_.reserve(step.draft_rows());
    tables_.begin(step);
  }

  // Empty for all.
  std::span<const Token> wanted_channels(Value value, const Step& step) const {
    return value.index == program().logits.index ? step.wanted_logits() : std::span<const Token>();
  }

  void run(const op::Linear& op, const Step& step) {
    linear_.run(op, wanted_channels(op.projections.front().output, step));
  }

  void run(const op::SoftCap& op, const Step& step) {
    run_row_op(op, space_, wanted_channels(op.value, step));
  }

  void run(const op::Embed& op, const Step& /*step*/) { tables_.run(op); }
  void run(const op::EmbedNgrams& op, const Step& /*step*/) { tables_.run(op); }
  void run(const op::NormStreams& op, const Step& /*step*/) { run_stream_op(op, space_); }
  void run(const op::SumStreams& op, const Step& /*step*/) { run_stream_op(op, space_); }
  void run(const op::SpreadStreams& op, const Step& /*step*/) { run_stream_op(op, space_); }
  void run(const op::MatchStreams& op, const Step& /*step*/) { run_stream_op(op, space_); }
  void run(const op::RmsNorm& op, const Step& /*step*/) { run_row_op(op, space_); }
  void run(const op::Add& op, const Step& /*step*/) { run_row_op(op, space_); }
  void run(const op::Copy& op, const Step& /*step*/) { run_row_op(op, space_); }
  void run(const op::Gate& op, const Step& /*step*/) { run_row_op(op, space_); }
  void run(const op::Experts& op, const Step& /*step*/) { experts_.run(op); }
  void run(const op::GatedLinear& op, const Step& /*step*/) { linear_.run(op); }
  void run(const op::Attention& op, const Step& step) { attention_.run(op, step); }
  void run(const op::DeltaNet& op, const Step& step) { delta_net_.run(op, step); }
  void run(const op::SelectBlocks& op, const Step& step) { selector_.run(op, step); }
  void run(const op::CausalConvolution& op, const Step& step) { run_convolution(op, step, space_); }
  void run(const op::Delay& op, const Step& step) { run_span_op(op, step, space_); }
  void run(const op::Recall& op, const Step& step) { run_span_op(op, step, space_); }
  void run(const op::SpanConvolution& op, const Step& step) { run_span_op(op, step, space_); }

  void run(const op::KeepOutputs& op, const Step& step) {
    const auto kept = step.output_rows();
    for (const Value value : op.values) {
      for (std::size_t row = 0; row < kept.size(); ++row) {
        if (kept[row] != row) {
          std::copy_n(space_.row(value, kept[row]), space_.width(value), space_.row(value, row));
        }
      }
    }
    space_.rows = kept.size();
  }

  std::shared_ptr<Resources> resources_;
  Workspace space_;
  LinearRunner linear_;
  ExpertRunner experts_;
  AttentionRunner attention_;
  DeltaNetRunner delta_net_;
  BlockSelector selector_;
  DraftLog draft_log_;
  TableReader tables_;
  RecurrentUndo undo_;
};

}  // namespace

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const Kernels& kernels : supported_kernels()) {
    names.push_back(kernels.name);
  }
  return names;
}

std::unique_ptr<Backend> make_cpu_backend(const Program& program, const CpuOptions& options) {
  return make_cpu_ops(program, options);
}

std::unique_ptr<CpuOps> make_cpu_ops(const Program& program, const CpuOptions& options) {
  return std::make_unique<CpuBackend>(program, std::make_shared<Resources>(program, options));
}

}  // namespace cairn
