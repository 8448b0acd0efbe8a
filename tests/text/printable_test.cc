#include "text/printable.h"

#include <gtest/gtest.h>

#include <string>

namespace cairn {
namespace {

TEST(Printable, KeepsOrdinaryTextInAnyScript) {
  const std::string text = R"(a\n "é" 石 שלום 👩‍👧)";
  EXPECT_EQ(printable(text), text);
}

TEST(Printable, EscapesWhatSteersATerminalOrEndsALine) {
  EXPECT_EQ(printable(std::string("\n\r\t\x1b[2J\x7f\0", 9)), R"(\n\r\t\x1b[2J\x7f\x00)");
  EXPECT_EQ(printable("\xC2\x85\xC2\x9B\xE2\x80\xA8"), R"(\u0085\u009b\u2028)");
  // NOLINTNEXTLINE(misc-misleading-bidirectional)
  EXPECT_EQ(printable("\xE2\x80\xAE\xE2\x81\xA6"), R"(\u202e\u2066)");
  EXPECT_EQ(printable("\x9B!\xE2\x80"), R"(\x9b!\xe2\x80)");
}

TEST(Printable, ProseKeepsItsLayoutAndAnErrorItsList) {
  EXPECT_EQ(printable_prose("a\n\tb\r\x1b"), "a\n\tb\\r\\x1b");
  EXPECT_EQ(printable_error("two\n  one\nerror: forged"), "two\n  one\\nerror: forged");
}

}  // namespace
}  // namespace cairn
