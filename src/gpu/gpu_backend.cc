#include "gpu/gpu_backend.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/error.h"
#include "cpu/cpu_memory.h"
#include "cpu/cpu_ops.h"
#include "cpu/draft_log.h"
#include "cpu/recurrent_undo.h"
#include "cpu/tile_writer.h"
#include "gpu/lowered_model.h"

namespace cairn {
namespace {

bool stores_alike(const CacheLayout& one, const CacheLayout& other) {
  const auto form = [](const PageGroup& group) {
    return std::tuple(group.record_bytes, group.exact_bytes, group.tail(), group.has_sink);
  };
  return one.settings().layers == other.settings().layers &&
         one.recurrent_bytes() == other.recurrent_bytes() &&
         std::ranges::equal(one.groups(), other.groups(), {}, form, form);
}

// Runs one program's segments in order, each for the whole step.
class GpuBackend final : public Backend, public ExpertStreamer {
 public:
  GpuBackend(std::shared_ptr<gpu::LoweredModel> model, const gpu::LoweredProgram& lowered,
             std::shared_ptr<CpuOps> cpu)
      : Backend(*lowered.program),
        model_(std::move(model)),
        lowered_(&lowered),
        cpu_(std::move(cpu)),
        undo_(cpu_->program()) {
    seal_scratch_.reserve(cpu_->workspace().threads.size(), seal_bytes(program().state));
    for (std::size_t index = 0; index < lowered.sides.size(); ++index) {
      const std::shared_ptr<CpuOps> side(cpu_, &dynamic_cast<CpuOps&>(cpu_->side(index)));
      add_side(std::make_unique<GpuBackend>(model_, *lowered.sides[index], side));
    }
  }

  // Sequences may outlive it.
  ~GpuBackend() override {
    try {
      model_->bring_all_home();
    } catch (const std::exception& error) {
      spdlog::warn("recurrent states were lost: {}", error.what());
    }
  }

  std::string description() const override {
    return fmt::format("{}; {}", model_->placement(), cpu_->description());
  }

  ExpertMemory* expert_memory() const override { return cpu_->expert_memory(); }
  std::size_t graph_runs() const { return model_->graph_runs(); }

 private:
  std::span<const float> execute(const Step& step) override {
    const auto held = model_->lock();
    check(step);
    cpu_->reserve(step);
    undo_.save(step, cpu_->workspace().threads);
    model_->forget_open_rows(step);
    try {
      run_segments(step);
    } catch (...) {
      undo_.restore(step, cpu_->workspace().threads);
      for_each_state_shelf(&gpu::StateShelf::abandon);
      throw;
    }
    for_each_state_shelf(&gpu::StateShelf::commit);
    for (const Step::Span& span : step.spans()) {
      for (const Step::Stretch& stretch : span.stretches) {
        if (stretch.after) {
          entrust(stretch.after, model_);
        }
      }
    }
    return cpu_->workspace().rows_of(program().logits);
  }

  std::span<const float> features() const override {
    return program().features ? cpu_->workspace().rows_of(*program().features)
                              : std::span<const float>();
  }

  void replay(const Step& step) override {
    const auto held = model_->lock();
    cpu_->replay(step);
    try {
      for (const auto& segment : lowered_->on_device) {
        if (segment) {
          segment->replay(step);
        }
      }
    } catch (const std::exception& error) {
      // Its memory was reserved at load, so the device itself has failed.
      model_->mark_broken(error.what());
      throw;
    }
  }

  void check(const Step& step) const {
    model_->check_intact();
    const auto is_set = [](const auto& segment) { return segment != nullptr; };
    if (std::ranges::none_of(lowered_->on_device, is_set)) {
      return;
    }
    if (!stores_alike(step.layout(), lowered_->layout)) {
      fail(ErrorCode::kInvalidArgument, "the GPU was prepared for other cache settings");
    }
    for (const Step::Span& span : step.spans()) {
      // Drafts may reach a little beyond the context.
      if (span.first_position + span.rows > model_->limits().context + kPageTokens) {
        fail(ErrorCode::kContextOverflow, "the GPU was prepared for a context of {} tokens",
             model_->limits().context);
      }
    }
  }

  void run_segments(const Step& step) {
    Workspace& space = cpu_->workspace();
    std::size_t host_op = 0;
    for (std::size_t index = 0; index < lowered_->segments.size() && space.rows > 0; ++index) {
      const gpu::Segment& segment = lowered_->segments[index];
      if (const auto& runner = lowered_->on_device[index]) {
        runner->run(step, space, seal_scratch_);
        space.rows = segment.ends_kept ? step.output_rows().size() : space.rows;
      } else {
        const std::size_t end = host_op + segment.end_op - segment.first_op;
        cpu_->run_ops(std::exchange(host_op, end), end, step);
      }
    }
  }

  void for_each_state_shelf(void (gpu::StateShelf::*action)()) const {
    for (const auto& segment : lowered_->on_device) {
      if (segment && segment->graphs().states) {
        (*segment->graphs().states.*action)();
      }
    }
  }

  std::shared_ptr<gpu::LoweredModel> model_;
  const gpu::LoweredProgram* lowered_;
  std::shared_ptr<CpuOps> cpu_;
  RecurrentUndo undo_;
  ThreadScratch seal_scratch_;
};

}  // namespace

GpuMemory gpu_memory(const Program& program, const CacheLayout& layout, const Placement& placement,
                     const GpuLimits& limits, const CpuOptions& options) {
  const gpu::LoweredModel model(program, layout, placement, limits);
  const Program& host = model.host_program();
  const std::size_t scratch =
      cpu_scratch_bytes(host, options, limits.step_rows, limits.outputs) +
      DraftLog::scratch_bytes(host, limits.drafts) + model.staging_bytes() +
      ThreadScratch::bytes_for(thread_count(options), seal_bytes(program.state)) +
      limits.sequences * RecurrentUndo(host).bytes_per_sequence();
  return {model.device_bytes(), cpu_weight_bytes(host, options), scratch,
          expert_footprint(host, options)};
}

std::unique_ptr<Backend> make_gpu_backend(const Program& program, const CacheLayout& layout,
                                          const Placement& placement, const GpuLimits& limits,
                                          const CpuOptions& options) {
  const auto model = std::make_shared<gpu::LoweredModel>(program, layout, placement, limits);
  model->allocate(thread_count(options));
  return std::make_unique<GpuBackend>(model, model->main(),
                                      make_cpu_ops(model->host_program(), options));
}

std::size_t device_graph_runs(const Backend& backend) {
  const auto* gpu = dynamic_cast<const GpuBackend*>(&backend);
  return gpu != nullptr ? gpu->graph_runs() : 0;
}

}  // namespace cairn
