#include "text/answer_text.h"

#include <gtest/gtest.h>

#include <random>

#include "text/utf8.h"

namespace cairn {
namespace {

TEST(Utf8, ReplacesEachMaximalIllFormedPart) {
  EXPECT_EQ(repair_utf8("aé€🌍"), "aé€🌍");
  EXPECT_EQ(repair_utf8("\xF0\x9F\x8C!"), "\uFFFD!");
  EXPECT_EQ(repair_utf8("\xC0\xAF"), "\uFFFD\uFFFD");                      // Overlong.
  EXPECT_EQ(repair_utf8("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");            // A surrogate.
  EXPECT_EQ(repair_utf8("\xF4\x90\x80\x80"), "\uFFFD\uFFFD\uFFFD\uFFFD");  // Beyond U+10FFFF.
}

TEST(AnswerText, HoldsACharacterUntilItIsWhole) {
  AnswerText text({});
  EXPECT_EQ(text.append("a\xF0\x9F"), "a");
  EXPECT_EQ(text.append("\x8C"), "");
  EXPECT_EQ(text.append("\x8D\xE2\x82"), "🌍");
  EXPECT_EQ(text.finish(), "\uFFFD");
}

TEST(AnswerText, EndsBeforeTheEarliestStopString) {
  AnswerText text({"", "cd", "bcde"});
  EXPECT_EQ(text.append("ab"), "a");
  EXPECT_EQ(text.append("cdef"), "");
  EXPECT_EQ(text.found_stop(), "bcde");
  EXPECT_EQ(text.finish(), "");
}

TEST(AnswerText, ReleasesWhatOnlyBeganAStopString) {
  AnswerText text({"xyz"});
  EXPECT_EQ(text.append("xy"), "");
  EXPECT_EQ(text.append("xy"), "xy");
  EXPECT_EQ(text.finish(), "xy");
  EXPECT_FALSE(text.found_stop());
}

TEST(AnswerText, GivesTheSameTextHoweverTheBytesAreCut) {
  const std::vector<std::string> parts = {"a", "b", "é", "🌍", "\xF0\x9F", "\x80", "\xFF"};
  const std::string stop = "aaé";
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string bytes;
    for (int i = 0; i < 40; ++i) {
      bytes += parts[random() % parts.size()];
    }
    AnswerText text({stop});
    std::string joined;
    for (std::size_t at = 0, length = 0; at < bytes.size(); at += length) {
      length = 1 + random() % 4;
      const std::string safe = text.append(bytes.substr(at, length));
      ASSERT_EQ(repair_utf8(safe), safe);
      joined += safe;
    }
    const std::string whole = repair_utf8(bytes);
    ASSERT_EQ(joined + text.finish(), whole.substr(0, whole.find(stop)));
  }
}

TEST(AnswerText, HoldsExactlyWhatBeginsAStopStringAmongOverlappingOnes) {
  std::mt19937 random(2);
  const auto letters = [&](std::size_t count) {
    std::string text;
    while (text.size() < count) {
      text += random() % 4 == 0 ? 'b' : 'a';
    }
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const std::vector<std::string> stops = {letters(4 + random() % 9), letters(4 + random() % 9)};
    AnswerText text(stops);
    std::string written;
    std::string released;
    while (!text.found_stop() && written.size() < 60) {
      const std::string piece = letters(1 + random() % 3);
      written += piece;
      released += text.append(piece);
      std::size_t safe = std::min(written.find(stops[0]), written.find(stops[1]));
      ASSERT_EQ(text.found_stop().has_value(), safe != std::string::npos);
      for (std::size_t at = 0; safe == std::string::npos; ++at) {
        const std::string tail = written.substr(at);
        safe = stops[0].starts_with(tail) || stops[1].starts_with(tail) ? at : safe;
      }
      ASSERT_EQ(released, written.substr(0, safe));
    }
  }
}

}  // namespace
}  // namespace cairn
