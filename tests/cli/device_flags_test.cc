#include "cli/device_flags.h"

#include <gmock/gmock.h>

namespace cairn {
namespace {

using testing::ElementsAre;

DeviceOptions parse_devices(const std::vector<std::string>& arguments) {
  DeviceOptions options;
  Flags flags("test", "", {});
  add_device_flags(flags, options);
  EXPECT_TRUE(flags.parse(arguments));
  return options;
}

TEST(DeviceFlags, LayersHaveLlamaCppsMeanings) {
  EXPECT_EQ(parse_devices({}).layers, std::nullopt);
  EXPECT_EQ(parse_devices({"-ngl", "Auto"}).layers, std::nullopt);
  EXPECT_EQ(parse_devices({"-ngl", "-1"}).layers, std::nullopt);
  EXPECT_EQ(parse_devices({"-ngl", "-2"}).layers, kAllLayers);
  EXPECT_EQ(parse_devices({"-ngl", "all"}).layers, kAllLayers);
  EXPECT_EQ(parse_devices({"-ngl", "0"}).layers, 0U);
  EXPECT_EQ(parse_devices({"-ngl", "99"}).layers, 99U);
}

TEST(DeviceFlags, ListsTakeCommasOrSlashes) {
  const DeviceOptions options =
      parse_devices({"-ts", "3/0.5", "-dev", "CUDA0, CUDA1", "-fitt", "0,2G"});
  EXPECT_THAT(options.split, ElementsAre(3, 0.5));
  EXPECT_THAT(options.names, testing::Optional(ElementsAre("CUDA0", "CUDA1")));
  EXPECT_THAT(options.margins, ElementsAre(0, 2048 * kMiB, 1024 * kMiB));
  EXPECT_THAT(parse_devices({"-fitt", "256"}).margins, ElementsAre(256 * kMiB));
  EXPECT_THAT(parse_devices({"-dev", "none"}).names, testing::Optional(testing::IsEmpty()));
}

TEST(DeviceFlags, PartsStayOnTheCpu) {
  EXPECT_EQ(parse_devices({"-ncmoe", "3"}).cpu_expert_layers, 3U);
  EXPECT_EQ(parse_devices({"-cmoe", "-ncmoe", "3"}).cpu_expert_layers, kAllLayers);
  EXPECT_TRUE(parse_devices({"-nkvo"}).cache_on_cpu);
  EXPECT_TRUE(parse_devices({"--kv-offload", "off"}).cache_on_cpu);
  EXPECT_FALSE(parse_devices({"--kv-offload"}).cache_on_cpu);
}

TEST(DeviceFlags, BadValuesAreRefusedByName) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"-sm", "row", "split mode row"},  {"-sm", "Tensor", "split mode tensor"},
      {"-sm", "graph", "none or layer"}, {"-ngl", "most", "all or auto"},
      {"-ts", "1,-1", "from 0"},         {"-ts", "nan", "from 0"},
      {"-dev", ",", "got none"},         {"-fitc", "0", "from 1"}};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { parse_devices({bad[0], bad[1]}); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(bad[2])));
  }
}

}  // namespace
}  // namespace cairn
