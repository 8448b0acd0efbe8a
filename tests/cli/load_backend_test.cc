#include "cli/load_backend.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "cli/memory_budget.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class LoadBackend : public testing::Test {
 protected:
  static std::filesystem::path generated(const std::filesystem::path& path) {
    write_generated_model(tiny_recipe("llama"), path);
    return path;
  }

  static Offload offload_of(std::size_t bytes, DeviceKind kind = DeviceKind::kDiscrete) {
    Offload offload;
    offload.devices = {{nullptr, "GPU0", "", "", kind, bytes, bytes}};
    offload.memory = {{{bytes, 0, 0}}, 123, 456};
    return offload;
  }

  // The device says that 64 MiB are free, and no layer is smaller than 20.
  LoadedBackend load(std::size_t really_free_mib) {
    const auto plan = [](const ModelOptions& model) {
      const std::size_t bytes = std::min(64 * kMiB, model.devices.most_bytes);
      return ModelPlan{{}, bytes >= 20 * kMiB ? offload_of(bytes) : Offload()};
    };
    return load_backend(options, file, program, plan,
                        [&](const ModelPlan& made, const Program& model, const CpuOptions& cpu) {
                          tried_mib.push_back(made.offload.device_bytes().total() / kMiB);
                          if (tried_mib.back() > really_free_mib) {
                            fail(ErrorCode::kOutOfMemory, "GPU0 is full");
                          }
                          return make_cpu_backend(model, cpu);
                        });
  }

  const TemporaryFolder folder;
  const ModelFile file{generated(folder / "model.gguf")};
  const Program program = load_program(file);
  ModelOptions options;
  std::vector<std::size_t> tried_mib;
};

TEST_F(LoadBackend, AutoTriesSmallerFitsAndReportsTheOneThatLoaded) {
  EXPECT_EQ(load(40).plan.offload.device_bytes().total(), 36 * kMiB);
  EXPECT_THAT(tried_mib, ElementsAre(64, 48, 36));
  EXPECT_TRUE(load(0).plan.offload.on_cpu());
}

TEST_F(LoadBackend, ANumberOfLayersFailsWithTheCauseAndTheRemedy) {
  options.devices.layers = 99;
  EXPECT_THAT([&] { load(40); },
              testing::ThrowsMessage<Error>(testing::AllOf(
                  HasSubstr("64.0 MiB on GPU0"), HasSubstr("-ngl auto"), HasSubstr("is full"))));
  EXPECT_THAT(tried_mib, ElementsAre(64));
}

TEST_F(LoadBackend, OnlyADeviceThatSharesTheHostsMemoryCountsInItsBudget) {
  options.memory_budget = 256 * kMiB;
  const auto cache_bytes = [&](DeviceKind kind) {
    const MemoryBudget budget(options, file, program, offload_of(64 * kMiB, kind));
    EngineOptions plan;
    budget.fit(plan);
    EXPECT_EQ(budget.parts(plan)[0].bytes, 123U);
    EXPECT_EQ(budget.parts(plan)[1].bytes, 456U);
    return plan.cache_bytes;
  };
  EXPECT_EQ(cache_bytes(DeviceKind::kDiscrete) - cache_bytes(DeviceKind::kIntegrated), 64 * kMiB);
}

}  // namespace
}  // namespace cairn
