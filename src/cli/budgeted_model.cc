#include "cli/budgeted_model.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/process.h"
#include "cli/memory_budget.h"
#include "cli/process_memory.h"

namespace cairn {
namespace {

// Without -c, a model is given room for this many tokens before it has to share.
constexpr std::size_t kLeastSharedContext = 8192;

// Each model counts its own threads.
std::size_t common_bytes() {
  return process_bytes(0);
}

// So that a draft model is measured with no more cache than that context needs.
ModelOptions at_least_context(ModelOptions options) {
  options.context = options.context > 0 ? options.context : kLeastSharedContext;
  options.prefix.bytes = 0;
  return options;
}

std::size_t least_bytes(const ModelOptions& options, const ModelFile& file,
                        const Speculation& speculation) {
  const Program& program = speculation.program();
  EngineOptions asked = plan_as_asked(options, program, speculation.drafting());
  if (options.context == 0 && options.fit) {
    asked.context = std::min(asked.context, kLeastSharedContext);
  }
  auto [plan, offload] = plan_devices(options, file, program, asked);
  plan.cache_bytes = plan.bytes_needed(program.state);
  const MemoryBudget budget(options, file, program, offload);
  // Otherwise experts count in full, so a model streams only when it has the whole budget.
  if (options.expert_cache) {
    budget.place_experts(plan);
  }
  return budget.total_bytes(plan) - common_bytes();
}

class PooledModel {
 public:
  PooledModel(ServedModelOptions options, const WrapRoutes& wrap)
      : model_(std::move(options)), routes_(model_.routes()) {
    wrap(routes_);
  }

  const std::vector<Route>& routes() const { return routes_; }

 private:
  struct ReturnsMemory {
    ~ReturnsMemory() { return_freed_memory(); }
  };

  ReturnsMemory returns_memory_;  // First, so that it ends last.
  ServedModel model_;
  std::vector<Route> routes_;
};

}  // namespace

std::size_t bytes_for_models(std::optional<std::size_t> memory_budget) {
  const std::size_t budget = memory_budget.value_or(default_memory_budget());
  return budget - std::min(budget, common_bytes());
}

PreparedModel prepare_model(ServedModelOptions options, const WrapRoutes& wrap) {
  ModelSource on_disk;
  on_disk.path = resolve_model(options.model.source).string();
  options.model.source = on_disk;
  const ModelFile file(on_disk.path);
  if (options.drafts.has_model() && !options.drafts.is_off()) {
    on_disk.path = resolve_model(options.drafts.source).string();
    options.drafts.source = on_disk;
  }
  // The default drafters take only what is to spare.
  const Speculation speculation(at_least_context(options.model),
                                options.drafts.are_named() ? options.drafts : DraftSettings(),
                                file);
  const std::size_t all = bytes_for_models(options.model.memory_budget);
  const std::size_t least = least_bytes(options.model, file, speculation);
  if (least > all) {
    // If it cannot be made to fit, it fails here, before others are unloaded for it.
    plan_model(options.model, file, speculation.program(), speculation.drafting());
  }
  return {std::min(least, all), [options = std::move(options), wrap, all](std::size_t bytes) {
            ServedModelOptions own = options;
            if (bytes < all) {
              own.model.memory_budget = bytes + common_bytes();
            }
            const auto model = std::make_shared<PooledModel>(std::move(own), wrap);
            return ModelRoutes(model, &model->routes());
          }};
}

}  // namespace cairn
