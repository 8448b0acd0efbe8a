#include "cli/cache_flags.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <cstdlib>
#include <fstream>
#include <map>

#include "cli/cache_plan.h"
#include "cli/model_flags.h"
#include "cli/tail_request.h"
#include "support/temporary_folder.h"

namespace cairn {
namespace {

using enum CacheType;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Layers = std::vector<LayerTypes>;

ModelOptions parse(const std::string& line) {
  ModelOptions options;
  Flags flags("test", "", {});
  add_model_flags(flags, options);
  EXPECT_TRUE(flags.parse(split_list(line, ' ')));
  return options;
}

struct ScopedVariable {
  ScopedVariable(const char* variable, const std::string& value) : name(variable) {
    setenv(name, value.c_str(), 1);
  }
  ~ScopedVariable() { unsetenv(name); }

  const char* name;
};

TEST(CacheFlags, AnyOfThemCountsAsAChoice) {
  EXPECT_FALSE(parse("-c 100").cache_given);
  for (const char* line : {"-ctk f16", "-ctv f16", "--kv-tail-tokens 0", "--kv-tail-type f16",
                           "--cache-type-v-swa f16"}) {
    EXPECT_TRUE(parse(line).cache_given) << line;
  }
}

TEST(CacheFlags, TakeEveryTypeInAnyLetterCase) {
  for (const CacheTypeInfo& info : cache_types()) {
    EXPECT_EQ(parse(fmt::format("-ctk {0} -ctv {0}", info.name)).cache.layers,
              (Layers{{info.type, info.type}}));
  }
  EXPECT_EQ(parse("-ctk Q8_0 -ctv IQ4_NL --kv-tail-type F16 --kv-tail-tokens 5").cache,
            (CacheSettings{.layers = {{kQ80, kIq4Nl}}, .tail_tokens = 5, .tail_type = kF16}));
}

TEST(CacheFlags, KvarnOnOneSideTakesTheOther) {
  EXPECT_EQ(parse("-ctk kvarn5").cache.layers, (Layers{{kKvarn5, kKvarn5}}));
  EXPECT_EQ(parse("-ctv KVarN3 -ctk q8_0").cache.layers, (Layers{{kKvarn3, kKvarn3}}));
  EXPECT_EQ(parse("-ctk turbo4 -ctv Turbo2_TCQ").cache.layers, (Layers{{kKvarn4, kKvarn2}}));
}

TEST(CacheFlags, AWindowSideThatIsNotGivenIsInheritedWithinItsFamily) {
  const auto types = [](const std::string& line) { return parse(line).cache.window_types; };
  EXPECT_EQ(types("-ctk q8_0"), std::nullopt);
  EXPECT_EQ(types("--cache-type-k-swa q5_0 -ctv q4_0"), (LayerTypes{kQ50, kQ40}));
  EXPECT_EQ(types("-ctk kvarn4 --cache-type-v-swa KVarN8"), (LayerTypes{kKvarn4, kKvarn8}));
  EXPECT_EQ(types("-ctk kvarn4 --cache-type-k-swa q8_0"), (LayerTypes{kQ80, kQ80}));
  EXPECT_EQ(types("--cache-type-k-swa f16 --cache-type-v-swa kvarn3"),
            (LayerTypes{kKvarn3, kKvarn3}));
}

TEST(TailRequests, AreANumberAutoOrAListOfGroups) {
  EXPECT_EQ(parse_tail_request("0"), TailRequest{0});
  EXPECT_EQ(parse_tail_request("4294967295"), TailRequest{kLongestTail});
  EXPECT_EQ(parse_tail_request("AUTO"), TailRequest{1024});
  EXPECT_EQ(parse_tail_request(" Full = 200 "), (TailRequest{200, {}, {"full"}}));
  EXPECT_EQ(parse_tail_request("swa=1,full@l3=7"), (TailRequest{7, 1, {"swa", "full@l3"}}));
  EXPECT_EQ(parse_tail_request("128,256"), (TailRequest{128, 256, {"full", "swa"}}));
}

TEST(TailRequests, NameWhatIsMalformed) {
  const std::map<std::string, std::string> complaints = {{"", "empty entry"},
                                                         {"128,", "empty entry"},
                                                         {"-1", "got '-1'"},
                                                         {"1k", "got '1k'"},
                                                         {"4294967296", "to 4294967295"},
                                                         {"1,2,3", "3 entries"},
                                                         {"128,full=1", "mixes"},
                                                         {"local=128", "no group 'local'"},
                                                         {"swa=1,swa=2", "more than once"},
                                                         {"full=1,full@l0=2", "more than once"},
                                                         {"full=", "GROUP=N"},
                                                         {"=5", "GROUP=N"},
                                                         {"full==5", "GROUP=N"},
                                                         {"full=auto", "got 'auto'"}};
  for (const auto& entry : complaints) {
    EXPECT_THAT([&] { parse_tail_request(entry.first); },
                ThrowsMessage<Error>(HasSubstr(entry.second)))
        << entry.first;
  }
}

class CachePlanTest : public testing::Test {
 protected:
  CacheSettings read(const std::string& text) {
    std::ofstream(path, std::ios::binary) << text;
    return read_cache_plan(path);
  }

  TemporaryFolder folder;
  std::string path = folder / "plan.json";
  CacheSettings mixed = {
      {{kQ80, kKvarn4}, {kKvarn3, kF16}}, 300, kBf16, true, KvarnEncoder::kPublished};
};

TEST_F(CachePlanTest, ReadsWhatWasWritten) {
  for (const CacheSettings& settings :
       {mixed, CacheSettings{}, CacheSettings{.window_tail_tokens = 0}}) {
    write_cache_plan(path, settings,
                     {{"text", "caf\xE9"}, {"kld", 0.5}, {"KLD", {{"version", 9}}}});
    EXPECT_EQ(read_cache_plan(path), settings);
  }
}

TEST_F(CachePlanTest, AByteOrderMarkLineEndsAndLetterCaseChangeNothing) {
  EXPECT_EQ(read("\xEF\xBB\xBF{\"Format\": \"Cairn-Cache-Plan\",\r\n\r\n\"VERSION\": 1,\r\n"
                 R"("Layers": [{"Keys": "Q8_0", "values": "KVarN4"},
                               {"values": "F16", "keys": "kvarn3"}],
                    "Tail_Tokens": 300, "tail_type": "BF16", "sink": true,
                    "encoder": "Published"})"),
            mixed);
}

TEST_F(CachePlanTest, NamesTheFileAndTheFault) {
  const std::string head = R"({"format": "cairn-cache-plan", "version": 1, )";
  const std::string valid = head + R"("layers": [{"keys": "f16", "values": "f16"}], )";
  const std::map<std::string, std::string> complaints = {
      {"", "not JSON"},
      {valid, "not JSON"},
      {std::string(100000, '['), "nested"},
      {"[]", "expected an object"},
      {"{}", "cairn-cache-plan"},
      {R"({"format": "cairn-cache-plan"})", "\"version\" is missing"},
      {R"({"format": "cairn-cache-plan", "version": 2, "new": 1})", "version 2"},
      {head + R"("layers": []})", "at least one layer"},
      {head + R"("layers": [{"keys": "f16"}]})", "entry 1: the field \"values\" is missing"},
      {head + R"("layers": [{"key": "f16", "values": "f16"}]})", "unknown field \"key\""},
      {head + R"("layers": [{"keys": "kvarn7", "values": "f16"}]})", "kvarn7"},
      {valid + R"("tail_token": 1})", "unknown field \"tail_token\""},
      {valid + R"("tail_tokens": -1})", "tail_tokens: expected a whole number"},
      {valid + R"("tail_type": "q8_0"})", "tail_type: expected f16 or bf16"},
      {valid + R"("sink": "no"})", "sink: expected true or false"},
      {valid + R"("notes": {}, "sink": true, "Sink": false})", "\"sink\" is given twice"},
      {valid + R"("encoder": "best"})", "refit or published"}};
  for (const auto& entry : complaints) {
    EXPECT_THAT([&] { read(entry.first); },
                ThrowsMessage<Error>(AllOf(HasSubstr(path), HasSubstr(entry.second))));
  }
}

TEST_F(CachePlanTest, ItsFlagExcludesTheOthersAndAFlagBeatsAVariable) {
  write_cache_plan(path, mixed, nullptr);
  EXPECT_THAT([&] { parse("-ctv q4_0 --kv-plan " + path); },
              ThrowsMessage<Error>(HasSubstr("--kv-plan cannot be combined with -ctv")));
  const ScopedVariable keys("LLAMA_ARG_CACHE_TYPE_K", "q8_0");
  EXPECT_EQ(parse("--kv-plan " + path).cache, mixed);
  const ScopedVariable plan("LLAMA_ARG_KV_PLAN", path);
  EXPECT_EQ(parse("-ctv q4_0").cache, (CacheSettings{.layers = {{kQ80, kQ40}}}));
  EXPECT_THAT([] { parse(""); }, ThrowsMessage<Error>(HasSubstr("LLAMA_ARG_CACHE_TYPE_K")));
}

}  // namespace
}  // namespace cairn
