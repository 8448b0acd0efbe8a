#include "gpu/devices.h"

#include <gmock/gmock.h>

#include <fstream>

#include "support/temporary_folder.h"

namespace cairn {
namespace {

using enum DeviceKind;
using Names = std::vector<std::string>;

Device device(const char* name, DeviceKind kind, const char* bus_id = "") {
  return {.name = name, .description = "", .bus_id = bus_id, .kind = kind};
}

std::vector<Device> workstation() {
  return {device("CUDA0", kDiscrete, "0000:01:00.0"), device("Vulkan0", kIntegrated),
          device("Vulkan1", kDiscrete, "0000:01:00.0"), device("Vulkan2", kDiscrete),
          device("Vulkan3", kSoftware)};
}

Names chosen(const std::vector<Device>& visible, const DeviceOptions& options = {}) {
  Names names;
  for (const Device& each : choose_devices(visible, options)) {
    names.push_back(each.name);
  }
  return names;
}

TEST(Devices, EachDiscreteCardIsChosenOnceAndAnIntegratedOneOnlyWithoutThem) {
  EXPECT_EQ(chosen(workstation()), (Names{"CUDA0", "Vulkan2"}));
  EXPECT_EQ(chosen({device("Vulkan0", kSoftware), device("Vulkan1", kIntegrated)}),
            Names{"Vulkan1"});
}

TEST(Devices, ASoftwareDeviceNeedsANumberOfLayersOrItsName) {
  const std::vector<Device> visible = {device("Vulkan0", kSoftware)};
  EXPECT_EQ(chosen(visible), Names{});
  DeviceOptions counted;
  counted.layers = 99;
  EXPECT_EQ(chosen(visible, counted), Names{"Vulkan0"});
  DeviceOptions named;
  named.names = Names{"vulkan0"};
  EXPECT_EQ(chosen(visible, named), Names{"Vulkan0"});
}

TEST(Devices, NamesSetTheOrderAndAnUnknownOneIsRefused) {
  DeviceOptions options;
  options.names = Names{"Vulkan2", "Vulkan0", "Vulkan2"};
  EXPECT_EQ(chosen(workstation(), options), (Names{"Vulkan2", "Vulkan0"}));
  options.names = Names{"CUDA1"};
  EXPECT_THAT([&] { chosen(workstation(), options); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("no device \"CUDA1\"")));
}

TEST(Devices, TheMainDeviceCountsAmongTheChosenAndOnlyWithoutASplit) {
  DeviceOptions options;
  options.main_device = 1;
  EXPECT_EQ(chosen(workstation(), options).size(), 2U);
  options.one_device = true;
  EXPECT_EQ(chosen(workstation(), options), Names{"Vulkan2"});
  EXPECT_EQ(chosen({}, options), Names{});
  options.main_device = 2;
  EXPECT_THAT([&] { chosen(workstation(), options); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("--main-gpu 2")));
}

TEST(Devices, DriversAreLeftAloneUnlessTheKernelHasAGpuOrTheFlagsAskForOne) {
  const TemporaryFolder root;
  DeviceOptions options;
  EXPECT_FALSE(may_use_devices(options, root.path()));
  std::filesystem::create_directories(root / "dev/dri");
  std::ofstream(root / "dev/dri/card0").put('\n');  // A server's console has only this.
  EXPECT_FALSE(may_use_devices(options, root.path()));
  options.layers = 1;
  EXPECT_TRUE(may_use_devices(options, root.path()));

  std::ofstream(root / "dev/dri/renderD128").put('\n');
  options.layers = 0;
  EXPECT_FALSE(may_use_devices(options, root.path()));
  options.layers.reset();
  EXPECT_TRUE(may_use_devices(options, root.path()));
  options.names = Names{};
  EXPECT_FALSE(may_use_devices(options, root.path()));
}

}  // namespace
}  // namespace cairn
