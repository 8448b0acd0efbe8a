#include "gpu/device_fit.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "base/error.h"
#include "models/registry.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

// The sizes that the fake devices report. A token costs one byte in each layer.
constexpr std::size_t kLayers = 8;
constexpr std::size_t kLayerBytes = 10'000;
constexpr std::size_t kExpertBytes = 100'000;
constexpr std::size_t kSequenceBytes = 500;
constexpr std::size_t kContext = 32768;
constexpr std::size_t kLeastContext = 4096;

constexpr std::size_t bytes_for(std::size_t layers, std::size_t with_experts, std::size_t tokens,
                                std::size_t sequences = 1) {
  return (layers + 1) * kLayerBytes + with_experts * kExpertBytes + layers * tokens +
         sequences * kSequenceBytes;
}

class DeviceFit : public testing::Test {
 protected:
  DeviceFit() {
    options.margins = {0};
    options.least_context = kLeastContext;
    request.limits.context = kContext;
    request.may_shorten_context = true;
    request.measure = std::bind_front(&DeviceFit::measure, this);
    request.host_room = [this](std::size_t /*context*/) { return host_room; };
    use("qwen3moe");
  }

  void use(const char* architecture) {
    ModelRecipe recipe = tiny_recipe(architecture);
    recipe.layers = kLayers;
    recipe.distinct_rows = 4;
    recipe.expert_width = 1024;
    const TemporaryFolder folder;
    write_generated_model(recipe, folder / "model.gguf");
    file = std::make_unique<ModelFile>(folder / "model.gguf");
    program = load_program(*file);
    expert_bytes = recipe.experts > 0 ? kExpertBytes : 0;
  }

  GpuMemory measure(const Placement& placement, const GpuLimits& limits) const {
    GpuMemory memory;
    memory.devices.resize(placement.devices.size(), {0, limits.sequences * kSequenceBytes, 0});
    const auto weights_of = [&](Place place) -> std::size_t& {
      return place ? memory.devices.at(*place).weights : memory.host_weights;
    };
    weights_of(placement.head) += kLayerBytes;
    for (std::size_t layer = 0; layer < kLayers; ++layer) {
      const Place place = placement.layers.at(layer);
      if (place && layer == refused_layer) {
        fail(ErrorCode::kUnsupported, "cannot run layer {}", layer);
      }
      weights_of(place) += kLayerBytes;
      weights_of(layer < placement.cpu_expert_layers ? Place() : place) += expert_bytes;
      if (place && !placement.cache_on_cpu) {
        memory.devices[*place].cache += limits.cache_tokens;
      }
    }
    return memory;
  }

  Offload fit(const std::vector<std::size_t>& free_bytes) const {
    std::vector<Device> devices;
    devices.reserve(free_bytes.size());
    for (const std::size_t bytes : free_bytes) {
      devices.push_back(
          {nullptr, fmt::format("GPU{}", devices.size()), "", "", kind, bytes, bytes});
    }
    return fit_devices(program, devices, options, request);
  }

  // Layers as -ngl counts them, layers whose experts stay, and the context.
  static std::array<std::size_t, 3> outcome(const Offload& offload) {
    return {offload.layers(), offload.placement.cpu_expert_layers, offload.limits.context};
  }

  std::unique_ptr<ModelFile> file;
  Program program;
  DeviceOptions options;
  FitRequest request;
  DeviceKind kind = DeviceKind::kDiscrete;
  std::size_t expert_bytes = 0;
  std::size_t host_room = 0;
  std::optional<std::size_t> refused_layer;
};

using testing::ElementsAre;

TEST_F(DeviceFit, GivesUpContextThenExpertsThenLayers) {
  EXPECT_THAT(outcome(fit({bytes_for(8, 8, kContext)})), ElementsAre(9, 0, kContext));
  EXPECT_THAT(outcome(fit({bytes_for(8, 8, kContext) - 1})), ElementsAre(9, 0, kContext - 256));
  EXPECT_THAT(outcome(fit({bytes_for(8, 8, kLeastContext)})), ElementsAre(9, 0, kLeastContext));
  EXPECT_THAT(outcome(fit({bytes_for(8, 3, 5120)})), ElementsAre(9, 5, 5120));
  EXPECT_THAT(outcome(fit({bytes_for(8, 0, kLeastContext)})), ElementsAre(9, 8, kLeastContext));
  const Offload few = fit({bytes_for(2, 0, kLeastContext)});
  EXPECT_THAT(outcome(few), ElementsAre(3, 8, kLeastContext));
  const Place cpu;
  EXPECT_THAT(few.placement.layers, ElementsAre(cpu, cpu, cpu, cpu, cpu, cpu, 0, 0));
  EXPECT_EQ(few.placement.head, 0U);
}

TEST_F(DeviceFit, ByDefaultAutoKeepsALongContextAndANumberOfLayersGivesItUp) {
  options.least_context.reset();
  request.limits.context = 131072;
  const std::size_t free_bytes = bytes_for(8, 5, 32768);
  EXPECT_THAT(outcome(fit({free_bytes})), ElementsAre(9, 3, 32768));
  options.layers = kAllLayers;
  EXPECT_THAT(outcome(fit({free_bytes})), ElementsAre(9, 0, 4096));
}

TEST_F(DeviceFit, FourSequencesComeAfterTheLayersButBeforeALongerContext) {
  request.limits.sequences = 4;
  const Offload tight = fit({bytes_for(8, 8, kLeastContext)});
  EXPECT_THAT(outcome(tight), ElementsAre(9, 0, kLeastContext));
  EXPECT_EQ(tight.limits.sequences, 1U);
  const GpuLimits roomier = fit({bytes_for(8, 8, 8192)}).limits;
  EXPECT_THAT((std::array{roomier.sequences, roomier.context}), ElementsAre(4, 8192 - 256));
}

TEST_F(DeviceFit, AFullDeviceLeavesTheModelOnTheCpuWithAWarning) {
  const Offload offload = fit({kLayerBytes});
  EXPECT_TRUE(offload.on_cpu());
  EXPECT_THAT(offload.warning, testing::HasSubstr("GPU0"));
}

TEST_F(DeviceFit, ASetContextCostsLayersUnlessTheCacheStaysOnTheCpu) {
  use("qwen3");
  request.may_shorten_context = false;
  EXPECT_THAT(outcome(fit({bytes_for(3, 0, kContext)})), ElementsAre(4, 0, kContext));
  options.cache_on_cpu = true;
  EXPECT_THAT(outcome(fit({bytes_for(3, 0, kContext)})), ElementsAre(9, 0, kContext));
}

TEST_F(DeviceFit, KeepsToTheMarginTheLeastContextTheExpertsAskedForAndARetrysLimit) {
  options.least_context = 16384;
  options.margins = {1000};
  EXPECT_THAT(outcome(fit({bytes_for(8, 8, 16384) + 1000})), ElementsAre(9, 0, 16384));
  EXPECT_EQ(fit({bytes_for(8, 8, 16384) + 999}).placement.cpu_expert_layers, 1U);
  options.cpu_expert_layers = 3;
  EXPECT_THAT(outcome(fit({kMiB * kMiB})), ElementsAre(9, 3, kContext));
  options.most_bytes = bytes_for(8, 1, 16384);
  EXPECT_THAT(outcome(fit({kMiB * kMiB})), ElementsAre(9, 7, 16384));
}

TEST_F(DeviceFit, ANumberOfLayersStandsEvenIfItDoesNotFit) {
  options.layers = 3;
  EXPECT_THAT(outcome(fit({bytes_for(2, 2, 8192)})), ElementsAre(3, 0, 8192));
  options.layers = 99;
  EXPECT_THAT(outcome(fit({1})), ElementsAre(9, 0, kLeastContext));
  EXPECT_TRUE(fit({}).on_cpu());
}

TEST_F(DeviceFit, ARefusedLayerFailsANumberButOnlyLimitsAuto) {
  use("qwen3");
  refused_layer = 2;
  const Offload offload = fit({kMiB});
  EXPECT_EQ(offload.layers(), 6U);
  EXPECT_THAT(offload.warning, testing::HasSubstr("cannot run layer 2"));
  options.layers = kAllLayers;
  EXPECT_THAT([&] { fit({kMiB}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("cannot run layer 2")));
}

TEST_F(DeviceFit, AnIntegratedDeviceAlsoKeepsToTheHostsMemory) {
  kind = DeviceKind::kIntegrated;
  host_room = bytes_for(8, 8, 8192);
  const Offload offload = fit({kMiB * kMiB});
  EXPECT_THAT(outcome(offload), ElementsAre(9, 0, 8192));
  EXPECT_EQ(offload.shared_bytes(), host_room);
  kind = DeviceKind::kDiscrete;
  EXPECT_EQ(fit({kMiB * kMiB}).shared_bytes(), 0U);
}

TEST_F(DeviceFit, FurtherSequencesTakeOnlyWhatIsLeft) {
  request.limits.sequences = 16;
  const GpuLimits tight = fit({bytes_for(8, 8, kContext, 6)}).limits;
  EXPECT_THAT((std::array{tight.sequences, tight.cache_tokens}), ElementsAre(6, kContext));
  const GpuLimits roomy = fit({bytes_for(8, 8, 5 * kContext, 16)}).limits;
  EXPECT_THAT((std::array{roomy.sequences, roomy.cache_tokens}), ElementsAre(16, 3 * kContext));
}

TEST_F(DeviceFit, ASplitDividesTheLayersInOrderAndDropsADeviceWithNone) {
  options.layers = 8;
  options.split = {3, 0, 1};
  const Offload offload = fit({kMiB, kMiB, kMiB});
  EXPECT_EQ(offload.device_names(), "GPU0,GPU2");
  EXPECT_THAT(offload.placement.layers, ElementsAre(Place(), 0, 0, 0, 0, 0, 0, 1));
  EXPECT_EQ(offload.placement.head, 1U);
}

TEST_F(DeviceFit, EqualDevicesGetEqualWeightsThoughSomeLayersLackTheirExperts) {
  options.cpu_expert_layers = 4;
  EXPECT_THAT(fit({kMiB, kMiB}).placement.layers, ElementsAre(0, 0, 0, 0, 0, 0, 1, 1));
}

TEST_F(DeviceFit, NeverPlansMoreThanADeviceHasFree) {
  std::mt19937 random(1);
  std::size_t split_fits = 0;
  for (int round = 0; round < 300; ++round) {
    std::vector<std::size_t> free_bytes(1 + random() % 3);
    std::ranges::generate(free_bytes, [&] { return random() % 600'000; });
    options.margins = {random() % 20'000};
    options.split = round % 3 == 0 ? std::vector<double>{2, 1, 1} : std::vector<double>();
    request.limits.sequences = 1 + random() % 8;
    const Offload offload = fit(free_bytes);
    for (std::size_t index = 0; index < offload.devices.size(); ++index) {
      EXPECT_LE(
          measure(offload.placement, offload.limits).devices[index].total() + options.margins[0],
          offload.devices[index].free_bytes);
    }
    split_fits += offload.devices.size() > 1 ? 1 : 0;
  }
  EXPECT_GT(split_fits, 100U);
}

}  // namespace
}  // namespace cairn
