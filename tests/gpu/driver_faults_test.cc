// Drivers that do not start, give wrong results, fail in a graph or have limits.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "base/error.h"
#include "gpu/device_checks.h"
#include "gpu/faulty_driver.h"
#include "gpu/harness.h"

namespace cairn {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

class DriverFaults : public testing::Test {
 protected:
  std::size_t sound_devices(const DeviceOptions& options = {}) {
    return checks.keep_sound({{plain_device(), "GPU0", "a card", ""}}, options, model.program)
        .size();
  }

  // Multiplies the results of that op, if they have that many rows.
  void spoil(ggml_op op, bool has_one_row, float factor) {
    checks = {};
    driver.after_graph = [=](ggml_cgraph* graph) {
      ggml_tensor* node = ggml_graph_node(graph, -1);
      if (node->op == op && (ggml_nrows(node) == 1) == has_one_row) {
        std::for_each_n(static_cast<float*>(node->data), ggml_nelements(node),
                        [&](float& value) { value *= factor; });
      }
    };
  }

  const TestModel model{cache_recipe("qwen35")};
  FaultyDriver driver;
  DeviceChecks checks;
};

TEST_F(DriverFaults, ASoundDeviceIsProbedOnce) {
  std::size_t graphs = 0;
  driver.after_graph = [&](ggml_cgraph* /*graph*/) { ++graphs; };
  EXPECT_EQ(sound_devices(), 1U);
  EXPECT_EQ(sound_devices(), 1U);
  EXPECT_EQ(graphs, 3U);
}

TEST_F(DriverFaults, RoundingStaysFarWithinTheProbesTolerance) {
  for (const ggml_type type : {GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_1,
                               GGML_TYPE_Q2_K, GGML_TYPE_Q4_K, GGML_TYPE_IQ4_XS, GGML_TYPE_MXFP4}) {
    const gpu::Probe probe = {gpu::Probe::Kind::kProduct, type, 512, 8};
    EXPECT_LT(gpu::relative_error(probe, plain_device()).value_or(1), 0.01) << probe.name();
  }
  const gpu::Probe probe = {gpu::Probe::Kind::kAttention, GGML_TYPE_F16, 512, 8};
  EXPECT_LT(gpu::relative_error(probe, plain_device()).value_or(1), 0.01);
}

TEST_F(DriverFaults, WrongResultsLeaveADeviceOutUnlessTheFlagsAskForIt) {
  spoil(GGML_OP_MUL_MAT, true, 1.2F);
  EXPECT_EQ(sound_devices(), 0U);
  spoil(GGML_OP_MUL_MAT, false, NAN);
  EXPECT_EQ(sound_devices(), 0U);
  spoil(GGML_OP_FLASH_ATTN_EXT, false, 0.5F);
  EXPECT_EQ(sound_devices(), 0U);
  DeviceOptions counted;
  counted.layers = 99;
  EXPECT_THAT([&] { sound_devices(counted); },
              ThrowsMessage<Error>(HasSubstr("attention with heads of 64 is off by 50%")));
}

TEST_F(DriverFaults, ADeviceThatDoesNotOpenIsLeftOutForGoodUnlessItIsNamed) {
  driver.before_open = [] { throw std::runtime_error("no 16-bit storage"); };
  EXPECT_EQ(sound_devices(), 0U);
  driver.before_open = {};
  DeviceOptions named;
  named.names = {{"GPU0"}};
  EXPECT_THAT([&] { sound_devices(named); },
              ThrowsMessage<Error>(AllOf(HasSubstr("GPU0"), HasSubstr("no 16-bit storage"))));
}

TEST_F(DriverFaults, AQueueThatFailedIsNotUsedAgain) {
  const auto backend = make_gpu_backend(model.program, CacheLayout(model.program.state),
                                        model.all_on(plain_device()), {}, one_thread());
  const auto tokens = random_tokens(4, model.program.vocabulary_size);
  std::size_t graphs = 0;
  driver.after_graph = [&](ggml_cgraph* /*graph*/) {
    if (++graphs == 1) {
      throw std::runtime_error("ErrorOutOfDeviceMemory");
    }
  };
  for (int step = 0; step < 2; ++step) {
    EXPECT_THAT([&] { run_tokens(*backend, tokens); },
                ThrowsMessage<Error>(AllOf(HasSubstr("OutOfDevice"), HasSubstr("--fit-target"))));
  }
  EXPECT_EQ(graphs, 1U);
}

TEST_F(DriverFaults, NoNormHasMoreWorkgroupsAlongAnAxisThanAStepHasRows) {
  constexpr std::size_t kRows = 2048;
  for (const char* name : {"qwen35", "gemma4"}) {
    std::size_t most = 0;
    driver.before_asked_about = [&](const ggml_tensor* node) {
      if (node->op == GGML_OP_RMS_NORM) {
        most = std::max(most, static_cast<std::size_t>(std::max(node->ne[1], node->ne[2])));
      }
    };
    const TestModel other(tiny_recipe(name));
    gpu_memory(other.program, CacheLayout(other.program.state), other.all_on(plain_device()),
               {.step_rows = kRows});
    EXPECT_EQ(most, kRows) << name;
  }
}

}  // namespace
}  // namespace cairn
