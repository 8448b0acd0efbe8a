#include "chat/chat_prompter.h"

#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "chat/chat_json.h"
#include "chat/hint_offsets.h"
#include "chat/message_json.h"
#include "chat/model_turn.h"
#include "chat/turns.h"
#include "text/tokenizer.h"
#include "weights/metadata.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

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
  Json kwargs = parse_optional_object(options.kwargs, "--chat-template-kwargs");
  if (options.thinking) {
    kwargs["enable_thinking"] = *options.thinking;
  }
  return kwargs;
}

Json kwargs_for(const Conversation& conversation, const ChatOptions& options,
                const TemplateTraits& traits) {
  Json kwargs = default_kwargs(options);
  if (conversation.thinking) {
    kwargs["enable_thinking"] = *conversation.thinking;
  }
  if (conversation.reasoning_effort == "none") {
    kwargs["enable_thinking"] = false;
  } else if (!conversation.reasoning_effort.empty()) {
    kwargs["reasoning_effort"] = conversation.reasoning_effort;
    if (traits.thinks_only_when_asked && !kwargs.contains("enable_thinking")) {
      kwargs["enable_thinking"] = true;
    }
  }
  kwargs.update(parse_optional_object(conversation.template_kwargs, "chat_template_kwargs"));
  if (const auto asked = kwargs.find("reasoning_effort");
      asked != kwargs.end() && asked->is_string()) {
    if (const auto effort = accepted_effort(traits, asked->get<std::string>())) {
      *asked = *effort;
    } else {
      kwargs.erase(asked);
    }
  }
  return kwargs;
}

std::vector<std::string> role_names(const std::vector<Message>& messages) {
  std::vector<std::string> names;
  names.reserve(messages.size());
  for (const Message& message : messages) {
    names.emplace_back(role_name(message.role));
  }
  return names;
}

std::vector<Token> control_tokens_in(const OutputFormat& format, const Tokenizer& tokenizer) {
  std::vector<std::string_view> tags = {format.reasoning.open, format.reasoning.close};
  if (format.tool_form == ToolForm::kLlama) {
    tags.push_back(kPythonTag);
  } else if (format.tool_form == ToolForm::kGemma) {
    tags.insert(tags.end(), {kGemmaCallOpen, kGemmaCallClose, kGemmaQuote});
  } else if (format.tool_form != ToolForm::kNone) {
    tags.insert(tags.end(), {kCallOpen, kCallClose, kFunctionOpen, kFunctionClose, kParameterOpen,
                             kParameterClose});
  }
  std::vector<Token> tokens;
  for (const std::string_view tag : tags) {
    for (const Token token : tokenizer.encode(MarkedText::from_template(std::string(tag)))) {
      if (tokenizer.is_control(token)) {
        tokens.push_back(token);
      }
    }
  }
  return tokens;
}

// Messages that may follow `answer`, and that differ from their first byte on.
std::vector<std::vector<Message>> possible_sequels(const Message& answer) {
  const auto reply = [&](const char* text) {
    std::vector<Message> messages;
    messages.reserve(answer.calls.size());
    for (const ToolCall& call : answer.calls) {
      messages.push_back({.role = Role::kTool, .content = {{text}}, .call_id = call.id});
    }
    if (messages.empty()) {
      messages.push_back({.role = Role::kUser, .content = {{text}}});
    }
    return messages;
  };
  std::vector<std::vector<Message>> sequels = {reply("a"), reply("b")};
  if (answer.calls.empty()) {
    sequels.back().insert(sequels.back().begin(), {.role = Role::kSystem, .content = {{"b"}}});
  }
  return sequels;
}

}  // namespace

TagTokens tag_tokens(const std::vector<Token>& shown_tokens, const Tokenizer& tokenizer) {
  TagTokens tokens;
  for (const Token token : shown_tokens) {
    tokens.emplace(tokenizer.piece(token), token);
  }
  return tokens;
}

ChatPrompter::ChatPrompter(const ChatOptions& options, const Metadata& metadata,
                           const Tokenizer& tokenizer)
    : tokenizer_(&tokenizer),
      options_(options),
      template_(choose_template(options, metadata, tokenizer)),
      traits_(probe_template(template_, default_kwargs(options))) {}

PreparedChat ChatPrompter::prepare(const Conversation& conversation) const {
  const RenderedChat chat = render(conversation);
  OutputFormat format{.reasoning = traits_.reasoning,
                      .start = find_start(chat, conversation),
                      .parallel_calls = conversation.parallel_calls};
  if (!conversation.tools.empty() && conversation.tool_choice.kind != ToolChoice::Kind::kNone) {
    format.tool_form = traits_.tool_form;
    format.tools = conversation.tools;
  }
  std::vector<Token> shown = control_tokens_in(format, *tokenizer_);
  CallGrammar grammar =
      call_grammar(format, conversation.tool_choice, tag_tokens(shown, *tokenizer_));
  return {encode_chat(chat, *tokenizer_), std::move(format), std::move(shown),
          std::move(grammar.rules), std::move(grammar.unenforced)};
}

RenderedChat ChatPrompter::render(const Conversation& conversation) const {
  const bool continues = continues_last_message(conversation);
  const std::span history =
      std::span(conversation.messages).first(conversation.messages.size() - (continues ? 1 : 0));
  if (continues && history.empty()) {
    fail(ErrorCode::kInvalidArgument,
         "'messages' holds only an assistant message to continue; put a user message before it");
  }
  Json messages = Json::array();
  std::vector<MessageMarks> marks;
  std::vector<ShownTurn> turns = adapt_messages(history, conversation.tools, traits_);
  for (ShownTurn& turn : turns) {
    messages.push_back(message_json(turn.fields));
    marks.push_back({turn.index, std::move(turn.content), std::move(turn.results)});
  }
  const Json tools =
      traits_.tool_form == ToolForm::kGeneric ? Json() : tools_json(conversation.tools);
  const Json kwargs = kwargs_for(conversation, options_, traits_);
  MarkedText text = template_.render(
      {messages, &tools, &kwargs, continues || conversation.add_generation_prompt, marks});
  text = with_content_before_calls(std::move(text), turns);
  if (continues) {
    text.append(
        marked_content(conversation.messages.back(), static_cast<std::int32_t>(history.size())));
  }
  return {std::move(text), role_names(conversation.messages),
          continues ? LastTurn::kOpen : LastTurn::kClosed};
}

std::vector<Token> ChatPrompter::next_history(Conversation conversation, Message answer) const {
  std::vector<Message>& messages = conversation.messages;
  const std::vector<std::vector<Message>> sequels = possible_sequels(answer);
  try {
    if (continues_last_message(conversation)) {
      answer.content = {
          {marked_content(messages.back(), 0).str() + marked_content(answer, 0).str()}};
      messages.pop_back();
    }
    messages.push_back(std::move(answer));
    conversation.add_generation_prompt = true;
    const std::size_t known = messages.size();
    std::vector<MarkedText> texts;
    for (const std::vector<Message>& sequel : sequels) {
      messages.resize(known);
      messages.insert(messages.end(), sequel.begin(), sequel.end());
      texts.push_back(render(conversation).text);
    }
    const std::string& first = texts.front().str();
    const auto shared = std::ranges::mismatch(first, texts.back().str()).in1 - first.begin();
    return settled_tokens(texts.front(), static_cast<std::size_t>(shared), *tokenizer_);
  } catch (const Error&) {
    return {};  // The next request will meet the same error, and report it.
  }
}

bool ChatPrompter::continues_last_message(const Conversation& conversation) const {
  const std::vector<Message>& messages = conversation.messages;
  return !messages.empty() && messages.back().role == Role::kAssistant &&
         messages.back().calls.empty() &&
         conversation.continue_final_message.value_or(options_.prefill_assistant &&
                                                      conversation.add_generation_prompt);
}

OutputStart ChatPrompter::find_start(const RenderedChat& chat,
                                     const Conversation& conversation) const {
  const std::size_t begun_size = chat.last_turn == LastTurn::kOpen
                                     ? marked_content(conversation.messages.back(), 0).size()
                                     : 0;
  const std::string_view text = chat.text.str();
  const std::string_view begun = text.substr(text.size() - begun_size);
  std::string_view header = text.substr(0, text.size() - begun_size);
  header = header.substr(0, header.find_last_not_of(kBlanks) + 1);
  const auto header_ends_with = [&](std::string_view tag) {
    return header.ends_with(tag) &&
           chat.text.is_template(header.size() - tag.size(), header.size());
  };
  const ReasoningTags& tags = traits_.reasoning;
  if (header_ends_with(tags.close) || begun.find(tags.close) != std::string_view::npos) {
    return OutputStart::kInAnswer;
  }
  const std::size_t first_word = std::min(begun.find_first_not_of(kBlanks), begun.size());
  if (header_ends_with(tags.open) || begun.substr(first_word).starts_with(tags.open)) {
    return OutputStart::kInReasoning;
  }
  return first_word == begun.size() ? OutputStart::kMayReason : OutputStart::kInAnswer;
}

}  // namespace cairn
