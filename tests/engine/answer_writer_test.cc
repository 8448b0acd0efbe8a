// Reasoning, stop strings, grammars and the guard, with a model that follows a script.

#include "engine/answer_writer.h"

#include "chat/output/parsed_calls.h"
#include "engine/scheduler_fixture.h"

namespace cairn {
namespace {

using Tokens = std::vector<Token>;
using enum ReasoningStart;

Tokens bytewise(std::string_view text) {
  Tokens tokens;
  for (const unsigned char byte : text) {
    tokens.push_back(byte);
  }
  return tokens;
}

std::string repeated(std::string_view text, int times) {
  std::string all;
  while (times-- > 0) {
    all += text;
  }
  return all;
}

// The parameter says whether a tag is one token, or one for each byte.
class AnswerWriterTest : public testing::TestWithParam<bool> {
 protected:
  AnswerWriterTest() {
    request.prompt = {'p'};
    request.sampling.temperature = 0;
    request.reasoning = {.open_tag = "<think>", .close_tag = "</think>"};
  }

  Tokens spell(const std::string& text) const {
    return GetParam() ? tokenizer.encode(MarkedText::from_template(text)) : bytewise(text);
  }

  // The model wants to write `script` and end. Given an `answer`, it turns to that once the output
  // has the closing tag.
  Answer write(const std::string& script, const std::string& answer = "") {
    return write_tokens(spell(script), spell(answer));
  }

  Answer write_tokens(Tokens script, Tokens answer = {}) {
    AnswerWriter writer(request, tokenizer, kContext);
    Tokens sequence = request.prompt;
    Answer whole;
    for (std::size_t next = 0; !writer.stop_reason() && sequence.size() < 2000; ++next) {
      if (!answer.empty() && whole.text.ends_with(request.reasoning.close_tag)) {
        script = std::exchange(answer, {});
        next = 0;
      }
      before_token(whole.text);
      std::vector<float> logits(kVocabulary);
      logits[next < script.size() ? script[next] : tokenizer.end_tokens().front()] = 10;
      Answer part;
      sequence.push_back(writer.write(logits, sequence, part));
      whole.text += part.text;
      whole.loop = part.loop;
    }
    whole.text += writer.finish();
    whole.stop = writer.stop_reason();
    whole.timings.generated_tokens = sequence.size() - 1;
    whole.timings.reasoning_tokens = writer.reasoning_tokens();
    return whole;
  }

  void offer_tool(ToolForm form, const ToolChoice& choice = {}) {
    request.make_call_finder = [=] {
      return make_call_finder({.tool_form = form, .tools = {{"f"}}}, choice);
    };
  }

  Tokenizer tokenizer = generated_tokenizer();
  Request request;
  std::function<void(const std::string& text)> before_token = [](const std::string& /*text*/) {};
};

TEST_P(AnswerWriterTest, StopStringsMatchOnlyTheAnswer) {
  request.stop_strings = {"END", "\n", "<"};
  const Answer answer = write("\n<think>END\n</think>\n\nyesEND no");
  EXPECT_EQ(answer.text, "\n<think>END\n</think>\n\nyes");
  EXPECT_EQ(answer.stop, StopReason::kStopString);
  EXPECT_EQ(write("yesEND").text, "yes");
  EXPECT_EQ(write("<thin").stop, StopReason::kStopString);
  EXPECT_EQ(write("yesEN").text, "yesEN");
  request.reasoning.start = kInReasoning;
  EXPECT_EQ(write("END</think>yesEND").text, "END</think>yes");
}

TEST_P(AnswerWriterTest, StopStringsMatchTheTextAroundCallsButNoCall) {
  request.stop_strings = {"END", "\n", "<", "}"};
  const std::vector<std::pair<ToolForm, std::string>> calls = {
      {ToolForm::kJson,
       "EN\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": \"</tool_call>é END\"}}\n"
       "</tool_call>"},
      {ToolForm::kXml,
       "\n<tool_call>\n<function=f>\n<parameter=a>\nEND\n</parameter>\n</function>\n</tool_call>"},
      {ToolForm::kLlama, R"({"name": "f", "parameters": {"a": "END"}})"}};
  for (const auto& [form, call] : calls) {
    offer_tool(form);
    const Answer whole = write(call + "\n");
    EXPECT_EQ(whole.text, call + "\n");
    EXPECT_EQ(whole.stop, StopReason::kEndToken);
    EXPECT_EQ(write(call + "yéEND no").text, call + "yé");
    EXPECT_EQ(write("yesEND" + call).text, "yes");
    EXPECT_EQ(write("yes<tool_call> is a tag").text, "yes");
    EXPECT_EQ(write("yes\n").stop, StopReason::kStopString);
  }
}

TEST_P(AnswerWriterTest, AnEndInsideReasoningClosesItIfAnAnswerIsNeeded) {
  request.sampling.logit_bias = {{'k', 1}};
  EXPECT_EQ(write("<think>xyz").text, "<think>xyz");
  request.reasoning.needs_answer = true;
  EXPECT_EQ(write("<think>xyz").text, "<think>xyz</think>k");
}

TEST_P(AnswerWriterTest, AWholeCallMayEndTheReasoningWithOrWithoutAGrammar) {
  request.reasoning.needs_answer = true;
  const std::string said = R"(<think>So <tool_call>{"name": "f", "arguments": {}}</tool_call>)";
  for (const char* grammar : {"", R"(root ::= "ok")"}) {
    request.sampling.grammar = grammar;
    offer_tool(ToolForm::kJson);
    EXPECT_EQ(write(said, "ok").text, said);
    EXPECT_EQ(write(said + " or", "ok").text, said + " or</think>ok");
    offer_tool(ToolForm::kJson, {ToolChoice::Kind::kNamed, "g"});
    EXPECT_EQ(write(said, "ok").text, said + "</think>ok");
  }
}

TEST_P(AnswerWriterTest, AGrammarWithTheTagsBindsFromTheStartAndOutlastsTheBudget) {
  request.sampling.grammar = R"(root ::= "<think>" "xyz" "</think>" "k")";
  request.reasoning.is_in_grammar = true;
  request.reasoning.budget = 1;
  EXPECT_EQ(write("<think>free</think>").text, "<think>xyz</think>k");
}

TEST_P(AnswerWriterTest, ReasoningIsCountedWithItsTags) {
  const Timings timings = write("<think>xyz</think>\nxy").timings;
  EXPECT_EQ(timings.reasoning_tokens, spell("<think>xyz</think>\n").size());
  EXPECT_EQ(timings.visible_tokens(), 3);
  EXPECT_EQ(write("<thin x<think>y").timings.reasoning_tokens, 0);
  request.reasoning = {};
  EXPECT_EQ(write("<think>xyz").timings.reasoning_tokens, std::nullopt);
}

TEST_P(AnswerWriterTest, OnlyTagsAndChosenControlTokensAreShown) {
  const Tokens script = tokenizer.encode(MarkedText::from_template("a<|im_start|>b"));
  EXPECT_EQ(write_tokens(script).text, "ab");
  request.shown_tokens = {script[1]};
  EXPECT_EQ(write_tokens(script).text, "a<|im_start|>b");
  request.shown_tokens.clear();
  request.reasoning = {.close_tag = "<|im_start|>", .start = kInReasoning};
  EXPECT_EQ(write_tokens(script).timings.reasoning_tokens, 2);
}

TEST_P(AnswerWriterTest, TheBudgetClosesReasoningAfterItsMessage) {
  request.reasoning.budget = 3;
  EXPECT_EQ(write("<think>uvwxyz", "ok").text, "<think>uvw</think>ok");
  EXPECT_EQ(write("<think>u</think>vwxyz").text, "<think>u</think>vwxyz");
  EXPECT_EQ(write("uvwxyz").text, "uvwxyz");
  request.reasoning.budget = 0;
  request.reasoning.closing_message = "Time.";
  EXPECT_EQ(write("<think>uvwxyz", "ok").text, "<think>Time.</think>ok");
  request.reasoning.start = kInReasoning;
  EXPECT_EQ(write("uvwxyz", "ok").text, "Time.</think>ok");
  request.reasoning.closing_message = "x</think>y";
  EXPECT_EQ(write("uvwxyz", "ok").text, "x</think>ok");
}

TEST_P(AnswerWriterTest, AForcedCloseWaitsBrieflyForACharacterOrTheModelsOwnTag) {
  request.reasoning.start = kInReasoning;
  request.reasoning.budget = 2;
  EXPECT_EQ(write("x€yz", "ok").text, "x€</think>ok");
  EXPECT_EQ(write("x</think>", "ok").text, "x</think>ok");
  EXPECT_EQ(write(repeated("<", 50), "ok").text, repeated("<", 10) + "</think>ok");
}

TEST_P(AnswerWriterTest, AForcedCloseIsFollowedByAnAnswer) {
  request.reasoning.budget = 1;
  request.sampling.logit_bias = {{'k', 1}};
  EXPECT_EQ(write("<think>xyz", "\n").text, "<think>x</think>\nk");
  EXPECT_EQ(write("").text, "");
}

TEST_P(AnswerWriterTest, AGrammarBindsOnlyTheAnswerWhetherOrNotTheModelReasons) {
  request.sampling.grammar = R"(root ::= "{" [xy] "}")";
  EXPECT_EQ(write("<think>free</think>\n\n{y}").text, "<think>free</think>\n\n{y}");
  EXPECT_EQ(write("<think>free</think>ay!").text, "<think>free</think>{y}");
  EXPECT_EQ(write("ay!").text, "{y}");
  EXPECT_EQ(write(" y!").text, "{y}");
  request.reasoning.start = kInReasoning;
  EXPECT_EQ(write("free", "ay!").text, "free</think>{y}");
  EXPECT_EQ(write_tokens(bytewise("</think>\n\n\ny")).text, "</think>\n\n{y}");
  request.reasoning.budget = 1;
  EXPECT_EQ(write("xyz", "ay!").text, "x</think>{y}");
}

TEST_P(AnswerWriterTest, AGrammarDoesNotWaitForAModelThatIsNotExpectedToReason) {
  request.sampling.grammar = R"(root ::= "{}")";
  request.reasoning.is_expected = false;
  EXPECT_EQ(write("<think>free</think>").text, "{}");
}

TEST_P(AnswerWriterTest, TheStartOfATagGoesToTheGrammarOnlyIfThatAllowsIt) {
  request.sampling.grammar = R"(root ::= "<to" [xy] ">")";
  EXPECT_EQ(write("<toy>").text, "<toy>");
  EXPECT_EQ(write("<think>z</think><toy>").text, "<think>z</think><toy>");
  EXPECT_EQ(write_tokens(bytewise("<thx"), bytewise("<toy>")).text, "<think></think><toy>");
}

TEST_P(AnswerWriterTest, ATokenCannotCarryTextPastTheTagAndTheGrammar) {
  request.reasoning = {.close_tag = "#e", .start = kInReasoning};
  const Tokens script = tokenizer.encode(MarkedText::from_template("x#er"));
  ASSERT_EQ(script.size(), 3);
  request.stop_strings = {"r"};
  EXPECT_EQ(write_tokens(script).text, "x#e");
  request.stop_strings.clear();
  request.sampling.grammar = R"(root ::= "{}")";
  EXPECT_EQ(write_tokens(script).text, "x#e{}");
}

TEST_P(AnswerWriterTest, ControlEndsReasoningOnlyWhileItLasts) {
  const auto control = request.reasoning.control = std::make_shared<ReasoningControl>();
  std::vector<bool> successes;
  before_token = [&](const std::string& text) {
    if (text.ends_with("x") || text.ends_with("k")) {
      successes.push_back(control->end_reasoning());
    }
  };
  EXPECT_FALSE(control->end_reasoning());
  EXPECT_EQ(write("<think>vxyz", "ok").text, "<think>vx</think>ok");
  EXPECT_EQ(successes, (std::vector{true, false}));

  request.reasoning.start = kInReasoning;
  std::optional<AnswerWriter> cancelled(std::in_place, request, tokenizer, kContext);
  EXPECT_TRUE(control->end_reasoning());
  cancelled.reset();
  EXPECT_FALSE(control->end_reasoning());
}

TEST_P(AnswerWriterTest, TheGuardClosesLoopingReasoningAndStopsALoopingAnswer) {
  const std::string loop = repeated("wxyz", 400);
  const Answer saved = write("<think>" + loop, "ok");
  EXPECT_EQ(saved.text, "<think>" + loop.substr(0, 512) + "</think>ok");
  EXPECT_EQ(saved.stop, StopReason::kEndToken);
  ASSERT_TRUE(saved.loop);
  EXPECT_TRUE(saved.loop->in_reasoning);
  EXPECT_EQ(saved.loop->action, LoopAction::kForceClose);
  EXPECT_EQ(saved.loop->token_count, spell("<think>").size() + 512);
  EXPECT_EQ(saved.loop->token, 'z');

  const Answer lost = write("<think>" + loop, loop);
  EXPECT_EQ(lost.stop, StopReason::kLoop);
  EXPECT_EQ(lost.timings.visible_tokens(), 320);
  EXPECT_FALSE(lost.loop->in_reasoning);
  EXPECT_EQ(lost.loop->interventions, 1);
}

TEST_P(AnswerWriterTest, TheGuardStopsWhenToldToOrOutOfInterventions) {
  for (const LoopGuardOptions& guard :
       {LoopGuardOptions{.action = LoopAction::kStop}, LoopGuardOptions{.interventions = 0}}) {
    request.reasoning.guard = guard;
    const Answer answer = write("<think>" + repeated("wxyz", 400), "ok");
    EXPECT_EQ(answer.stop, StopReason::kLoop);
    EXPECT_EQ(answer.timings.visible_tokens(), 0);
  }
}

TEST_P(AnswerWriterTest, NothingIsGuardedWithoutTheTemplatesTagsOrWhenTheGuardIsOff) {
  std::vector<ReasoningOptions> unguarded(3, request.reasoning);
  unguarded[0].close_tag.clear();
  unguarded[1].is_expected = false;
  unguarded[2].guard.action = LoopAction::kOff;
  for (const ReasoningOptions& options : unguarded) {
    request.reasoning = options;
    EXPECT_EQ(write(repeated("wxyz", 100)).stop, StopReason::kEndToken);
  }
}

INSTANTIATE_TEST_SUITE_P(Tags, AnswerWriterTest, testing::Bool());

TEST_F(SchedulerTest, AParkedJobKeepsItsBudgetAndItsPlaceInAForcedClose) {
  start({.context = 2 * kPageTokens, .cache_bytes = 2 * CacheLayout(program.state).record_bytes()});
  const Generation older = submit(std::string(kPageTokens - 3, 'a'), 6);
  Request request;
  request.prompt = {'k'};
  request.max_tokens = 9;
  request.reasoning = {.close_tag = "#####", .start = kInReasoning, .budget = 2};
  Generation younger = submit(std::move(request));
  run_until_idle();
  EXPECT_EQ(scheduler->status().parked, 1);
  const Answer answer = younger.finish();
  EXPECT_EQ(answer.text, "lm#####rs");
  EXPECT_EQ(answer.timings.reasoning_tokens, 7);
}

}  // namespace
}  // namespace cairn
