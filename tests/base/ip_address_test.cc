#include "base/ip_address.h"

#include <gtest/gtest.h>

namespace cairn {
namespace {

TEST(IpAddresses, AreReadInBothVersions) {
  for (const char* text : {"127.0.0.1", "10.1.2.3", "::1", "::ffff:127.0.0.1", "fe80::cafe"}) {
    EXPECT_TRUE(IpAddress::parse(text)) << text;
  }
}

TEST(IpAddresses, AreNotHostNamesOfHexDigits) {
  for (const char* text : {"db", "cafe", "1", "ab.cd", "1.2.3", ""}) {
    EXPECT_FALSE(IpAddress::parse(text)) << text;
  }
}

}  // namespace
}  // namespace cairn
