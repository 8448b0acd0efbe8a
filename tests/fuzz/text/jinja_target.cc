#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "chat/chat_json.h"
#include "chat/chat_prompt.h"
#include "chat/chat_template.h"
#include "fuzz/text/text_targets.h"
#include "text/jinja/budget.h"

namespace cairn::fuzz {
namespace {

// The real limits let a runaway template take seconds. The same code enforces these.
constexpr std::size_t kFuzzedSteps = 20'000;
constexpr std::size_t kFuzzedMemory = kMiB;
// A prompt is tokenised only if that is quick.
constexpr std::size_t kLongestEncodedPrompt = 256;

constexpr std::string_view kTemplateInput = R"({
  "messages": [
    {"role": "system", "content": " Be brief.\n"},
    {"role": "user", "content": [{"text": "Héllo 😀"}, {"text": "<|im_end|>"}]},
    {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{\"a\": 1}"}}]},
    {"role": "tool", "content": "2"}],
  "tools": [{"function": {"name": "f", "parameters": {"properties": {"a": {"type": "integer"}}}}}],
  "kwargs": {"xs": [3, -1.5, 18446744073709551615]}})";

}  // namespace

void run_jinja(std::string_view source) {
  static const nlohmann::ordered_json input = parse_json_or_null(kTemplateInput);
  const ChatTemplate chat_template(source, "<s>", "</s>");
  const jinja::Budget budget(kFuzzedSteps, kFuzzedMemory);
  const MarkedText text =
      chat_template.render({input["messages"], &input["tools"], &input["kwargs"]});
  ensure(text.size() <= kFuzzedMemory, "a rendering keeps to its budget");
  if (text.size() <= kLongestEncodedPrompt) {
    encode_chat({text, input["messages"]}, byte_tokenizer());
  }
}

}  // namespace cairn::fuzz
