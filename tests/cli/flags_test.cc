#include "cli/flags.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>

#include "base/arithmetic.h"
#include "cli/generation_flags.h"
#include "cli/http_flags.h"
#include "cli/model_flags.h"

namespace cairn {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

struct Parsed {
  ModelOptions model;
  Request request;
};

Parsed parse(const std::vector<std::string>& arguments) {
  Parsed parsed;
  GenerationOptions generation;
  Flags flags("test", "", {});
  add_model_flags(flags, parsed.model);
  add_generation_flags(flags, generation);
  EXPECT_TRUE(flags.parse(arguments));
  for (const auto& change : generation.changes) {
    change(parsed.request);
  }
  return parsed;
}

TEST(Flags, TakeLlamaCppsSpellings) {
  const Parsed parsed =
      parse(split_list("-m a.gguf -c 100 -ub 7 --batch_size=9 -np -1 -fa -ctk F16 -fa auto --jinja "
                       "--seed -1 --temp 0.25 -l 5-inf -l 6+2 --rope-freq-scale 0.25 --offline",
                       ' '));
  EXPECT_EQ(parsed.model.source.path, "a.gguf");
  EXPECT_TRUE(parsed.model.source.offline);
  EXPECT_EQ(parsed.model.context, 100);
  EXPECT_EQ(parsed.model.micro_batch, 7);
  EXPECT_EQ(parsed.model.batch, 9);
  EXPECT_EQ(parsed.model.parallel, ModelOptions().parallel);
  EXPECT_EQ(parsed.model.rope.factor, 4);
  EXPECT_EQ(parsed.request.sampling.seed, SamplingOptions::kRandomSeed);
  EXPECT_EQ(parsed.request.sampling.temperature, 0.25F);
  EXPECT_EQ(parsed.request.sampling.logit_bias, (std::vector<ScoredToken>{{5, -INFINITY}, {6, 2}}));
}

TEST(Flags, KeepAValueAsItWasTyped) {
  for (const std::string value : {"--help", "-c", "[a,b]", "[[aabb]]", "{}", "%%", "", "'a' b"}) {
    EXPECT_EQ(parse({"-r", value}).request.stop_strings, std::vector{value});
  }
}

TEST(Flags, FallBackOnTheirVariables) {
  setenv("LLAMA_ARG_CTX_SIZE", "77", 1);
  setenv("LLAMA_ARG_TOP_K", "3", 1);
  setenv("LLAMA_OFFLINE", "TRUE", 1);
  const Parsed parsed = parse({"--top-k", "5"});
  for (const char* variable : {"LLAMA_ARG_CTX_SIZE", "LLAMA_ARG_TOP_K", "LLAMA_OFFLINE"}) {
    unsetenv(variable);
  }
  EXPECT_EQ(parsed.model.context, 77);
  EXPECT_EQ(parsed.request.sampling.top_k, 5);
  EXPECT_TRUE(parsed.model.source.offline);
}

TEST(Flags, NameTheFlagThatTheyRefuse) {
  for (const char* line : {"--mmproj x", "--lora x", "--context-shift", "-ctk q9_0", "-c many",
                           "-c", "-ub 0", "--top-p 2", "--top-k 1.5", "--samplers best", "-l 5",
                           "--chat-template llama3", "--chat-template-kwargs []", "--unheard-of"}) {
    const std::vector<std::string> arguments = split_list(line, ' ');
    EXPECT_THAT([&] { parse(arguments); }, ThrowsMessage<Error>(HasSubstr(arguments.front())));
  }
  EXPECT_NO_THROW(parse({"--context-shift", "off", "--spec-type", "none"}));
}

TEST(Flags, TakeTheirWordsInAnyLetterCase) {
  GenerationOptions generation;
  HttpOptions http;
  Flags flags("test", "", {});
  add_generation_flags(flags, generation);
  add_http_flags(flags, http);
  const std::vector<std::string> arguments = {"-rea",           "OFF",           "-rea", "Auto",
                                              "--cors-origins", "Localhost,NULL"};
  ASSERT_TRUE(flags.parse(arguments));
  EXPECT_FALSE(generation.chat.thinking.has_value());
  EXPECT_THAT(http.origins, testing::ElementsAre("localhost", "null"));
}

TEST(Sizes, AreMiBUnlessTheyCarryAUnit) {
  EXPECT_EQ(parse_size("512"), 512 * kMiB);
  EXPECT_EQ(parse_size("1.5G"), 1536 * kMiB);
  EXPECT_EQ(parse_size("2 gb"), 2048 * kMiB);
  EXPECT_EQ(parse_size("64KiB"), 65536);
  EXPECT_EQ(parse_size("100B"), 100);
  for (const char* text : {"", "G", "-1", "1.2.3", "5 geese", "99999999T"}) {
    EXPECT_THROW(parse_size(text), Error) << text;
  }
}

}  // namespace
}  // namespace cairn
