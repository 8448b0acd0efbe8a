// Renders a chat template for each JSON line of standard input, for the Python tests. An answer
// has the text and the byte ranges of template text in it, or an error. A request that names a
// model also gets its tokens, hints and passages. One with "options" goes through the ChatPrompter.

#include <nlohmann/json.hpp>

#include <exception>
#include <iostream>
#include <map>
#include <string>

#include "base/error.h"
#include "chat/chat_prompt.h"
#include "chat/chat_prompter.h"
#include "chat/chat_template.h"
#include "chat/message_json.h"
#include "chat/output/output_parser.h"
#include "text/tokenizer.h"
#include "weights/model_file.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

using Tokenizers = std::map<std::string, Tokenizer>;

Json number_or_null(std::optional<std::size_t> number) {
  return number ? Json(*number) : Json();
}

void add_prompt(const RenderedChat& chat, const Tokenizer& tokenizer, Json& result) {
  const ChatPrompt prompt = encode_chat(chat, tokenizer);
  ensure(prompt.tokens == tokenizer.encode_prompt(chat.text), "hints leave the tokens alone");
  result["tokens"] = prompt.tokens;
  result["ends"] = tokenizer.place_prompt(chat.text).ends;
  result["boundary"] = number_or_null(prompt.hints.boundary);
  result["inner"] = prompt.hints.inner;
  result["turn_end"] = number_or_null(prompt.hints.turn_end);
  for (const Passage& passage : prompt.messages.passages) {
    result["passages"].push_back(
        Json::array({passage.first_token, number_or_null(passage.message), passage.role}));
  }
}

void add_text(const MarkedText& text, Json& result) {
  result["text"] = text.str();
  result["ranges"] = Json::array();
  for (const MarkedText::Range& range : text.template_ranges()) {
    result["ranges"].push_back(Json::array({range.begin, range.end}));
  }
}

const Tokenizer& tokenizer_of(const std::string& path, Tokenizers& tokenizers) {
  if (!tokenizers.contains(path)) {
    tokenizers.try_emplace(path, ModelFile(path).metadata());
  }
  return tokenizers.at(path);
}

void render_as_given(const Json& request, const std::string& source, Tokenizers& tokenizers,
                     Json& result) {
  const MarkedText text =
      ChatTemplate(source, "<s>", "</s>")
          .render({request.at("messages"), &request.at("tools"), &request.at("kwargs"),
                   request.at("add_generation_prompt").get<bool>()});
  add_text(text, result);
  if (const std::string path = request.value("model", ""); !path.empty()) {
    add_prompt({text, request.at("messages")}, tokenizer_of(path, tokenizers), result);
  }
}

Conversation read_conversation(const Json& request) {
  const Json& options = request.at("options");
  const std::string choice = options.value("tool_choice", "auto");
  using Kind = ToolChoice::Kind;
  const std::map<std::string, Kind> kinds = {
      {"auto", Kind::kAuto}, {"none", Kind::kNone}, {"required", Kind::kRequired}};
  return {.messages = read_messages(request.at("messages")),
          .tools = read_tool_definitions(request.at("tools")),
          .tool_choice = {kinds.contains(choice) ? kinds.at(choice) : Kind::kNamed, choice},
          .parallel_calls = options.value("parallel_calls", true),
          .reasoning_effort = options.value("effort", ""),
          .template_kwargs = request.at("kwargs").is_null() ? "" : request.at("kwargs").dump(),
          .add_generation_prompt = request.at("add_generation_prompt").get<bool>()};
}

// Parses `output` as the model's answer.
Message read_answer(const OutputFormat& format, const std::string& output) {
  OutputParser parser(format);
  parser.append(output);
  parser.finish(OutputEnd::kFinished);
  Message answer = parser.output().message();
  for (std::size_t index = 0; index < answer.calls.size(); ++index) {
    answer.calls[index].id = fmt::format("call{:05}", index + 1);
  }
  return answer;
}

void render_adapted(const Json& request, const std::string& source, Tokenizers& tokenizers,
                    Json& result) {
  const std::string model = request.at("model");
  const Tokenizer& tokenizer = tokenizer_of(model, tokenizers);
  ChatOptions options;
  options.source = source;
  const ChatPrompter prompter(options, Metadata(), tokenizer);
  const Conversation conversation = read_conversation(request);
  const PreparedChat prepared = prompter.prepare(conversation);
  const RenderedChat chat = prompter.render(conversation);
  add_text(chat.text, result);
  add_prompt(chat, tokenizer, result);
  result["form"] = prepared.output.tool_form;
  result["start"] = prepared.output.start;
  result["reasoning_tags"] =
      Json::array({prepared.output.reasoning.open, prepared.output.reasoning.close});
  result["shown_tokens"] = prepared.shown_tokens;
  result["grammar"] = prepared.grammar;
  result["unenforced"] = prepared.unenforced;
  if (const std::string output = request.at("options").value("output", ""); !output.empty()) {
    const Message answer = read_answer(prepared.output, output);
    result["answer"] = message_json(answer);
    result["answer"]["content"] = answer.content.front().text;
    result["next_history"] = prompter.next_history(conversation, answer);
  }
}

Json answer(const Json& request, Tokenizers& tokenizers) {
  const Json& given = request.at("template");
  const std::string source =
      given.is_null() ? std::string(fallback_chat_template()) : given.get<std::string>();
  Json result;
  try {
    (request.contains("options") ? render_adapted : render_as_given)(request, source, tokenizers,
                                                                     result);
  } catch (const Error& error) {
    result["error"] = error.what();
    result["unsupported"] = error.code() == ErrorCode::kUnsupported;
  }
  return result;
}

}  // namespace
}  // namespace cairn

int main() {
  try {
    cairn::Tokenizers tokenizers;
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << cairn::answer(cairn::Json::parse(line), tokenizers).dump() << '\n' << std::flush;
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
