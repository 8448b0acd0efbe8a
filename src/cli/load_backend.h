#pragma once

#include <functional>
#include <memory>

#include "cli/model_plan.h"
#include "program/backend.h"

namespace cairn {

struct LoadedBackend {
  ModelPlan plan;  // The one that loaded.
  std::unique_ptr<Backend> backend;
};

// Empty: plan_model.
using Planner = std::function<ModelPlan(const ModelOptions&)>;
using MakeBackend =
    std::function<std::unique_ptr<Backend>(const ModelPlan&, const Program&, const CpuOptions&)>;

// Throws kOutOfMemory if a device turns out not to hold the plan.
std::unique_ptr<Backend> make_backend(const ModelPlan& plan, const Program& program,
                                      const CpuOptions& cpu);

// Plans and makes the back end of every command, and logs its placement. With -ngl auto it plans
// again, smaller, for as long as a device runs out of memory. Throws what the two functions do.
LoadedBackend load_backend(ModelOptions options, const ModelFile& file, const Program& program,
                           const Planner& planner = {}, const MakeBackend& make = make_backend);

}  // namespace cairn
