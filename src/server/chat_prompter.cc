#include "server/chat_prompter.h"

#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace cairn {
namespace {

ChatTemplate choose_template(const ChatOptions& options, const Metadata& metadata,
                             const Tokenizer& tokenizer) {
  const bool is_given = !options.source.empty();
  std::string source = is_given ? options.source : metadata.text("tokenizer.chat_template", "");
  if (source.empty()) {
    spdlog::warn("the model has no chat template, so chats use ChatML; see --chat-template-file");
    source = fallback_chat_template();
  }
  try {
    return {source, tokenizer.bos_text(), tokenizer.eos_text()};
  } catch (const Error& error) {
    fail(error.code(), "cannot use the {} chat template ({}); give another with {}",
         is_given ? "given" : "model's", error.what(), "--chat-template-file");
  }
}

Json default_kwargs(const ChatOptions& options) {
  Json kwargs = parse_json_object(options.kwargs, "--chat-template-kwargs");
  if (options.thinking) {
    kwargs["enable_thinking"] = *options.thinking;
  }
  return kwargs;
}

// The text of a final assistant message, which the answer is to continue.
std::optional<MarkedText> unfinished_answer(const Json& messages) {
  const JsonFields last(messages.back());
  const Json* calls = last.find("tool_calls");
  if (last.text("role") != "assistant" || (calls != nullptr && !calls->empty())) {
    return std::nullopt;
  }
  const Json* content = last.find("content");
  MarkedText text;
  Origin origin{static_cast<std::int32_t>(messages.size() - 1), 0};
  if (content == nullptr || !content->is_array()) {
    append_content_part(text, last.text("content").value_or(""), origin);
    return text;
  }
  for (const Json& part : *content) {
    const std::optional<std::string> piece = JsonFields(part).text("text");
    if (!piece) {
      fail_field("content", "text", part);
    }
    append_content_part(text, *piece, origin);
    ++origin.part;
  }
  return text;
}

}  // namespace

ChatPrompter::ChatPrompter(const ChatOptions& options, const Metadata& metadata,
                           const Tokenizer& tokenizer)
    : template_(choose_template(options, metadata, tokenizer)),
      kwargs_(std::make_shared<const Json>(default_kwargs(options))),
      prefill_assistant_(options.prefill_assistant) {}

RenderedChat ChatPrompter::render(const JsonFields& request) const {
  const Json& messages = request.required("messages");
  if (!messages.is_array() || messages.empty()) {
    fail_field("messages", "a list of at least one message", messages);
  }
  Json kwargs = *kwargs_;
  if (const std::optional<std::string> effort = request.text("reasoning_effort")) {
    if (*effort == "none") {
      kwargs["enable_thinking"] = false;
    } else {
      kwargs["reasoning_effort"] = *effort;
    }
  }
  if (const Json* more = request.object("chat_template_kwargs")) {
    kwargs.update(*more);
  }
  const Json* tools = request.find("tools");
  const bool add_generation_prompt = request.boolean("add_generation_prompt", true);
  const bool may_continue =
      request.boolean("continue_final_message", prefill_assistant_ && add_generation_prompt);
  const std::optional<MarkedText> begun = may_continue ? unfinished_answer(messages) : std::nullopt;
  if (!begun) {
    return {template_.render({messages, tools, &kwargs, add_generation_prompt}), messages};
  }
  if (messages.size() == 1) {
    fail(ErrorCode::kInvalidArgument,
         "'messages' holds only an assistant message to continue; put a user message before it");
  }
  const Json earlier(messages.begin(), messages.end() - 1);
  MarkedText prompt = template_.render({earlier, tools, &kwargs, true});
  prompt.append(*begun);
  return {std::move(prompt), messages, LastTurn::kOpen};
}

RenderedChat ChatPrompter::render(std::span<const ChatMessage> messages) const {
  Json list = Json::array();
  for (const ChatMessage& message : messages) {
    list.push_back({{"role", message.role}, {"content", message.content}});
  }
  return {template_.render({list, nullptr, kwargs_.get()}), list};
}

void check_template_kwargs(const std::string& text) {
  parse_json_object(text, "the value");
}

}  // namespace cairn
