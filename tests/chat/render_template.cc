// Renders a chat template for each JSON line of standard input, for the Python tests. An answer
// has the text and the byte ranges of template text in it, or an error. A request that names a
// model also gets its tokens, hints and passages.

#include <nlohmann/json.hpp>

#include <exception>
#include <iostream>
#include <map>
#include <string>

#include "base/error.h"
#include "chat/chat_prompt.h"
#include "chat/chat_template.h"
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

Json answer(const Json& request, Tokenizers& tokenizers) {
  const Json& source = request.at("template");
  Json result;
  try {
    const ChatTemplate chat_template(
        source.is_null() ? std::string(fallback_chat_template()) : source.get<std::string>(), "<s>",
        "</s>");
    const MarkedText text =
        chat_template.render({request.at("messages"), &request.at("tools"), &request.at("kwargs"),
                              request.at("add_generation_prompt").get<bool>()});
    result["text"] = text.str();
    result["ranges"] = Json::array();
    for (const MarkedText::Range& range : text.template_ranges()) {
      result["ranges"].push_back(Json::array({range.begin, range.end}));
    }
    if (const std::string path = request.value("model", ""); !path.empty()) {
      if (!tokenizers.contains(path)) {
        tokenizers.try_emplace(path, ModelFile(path).metadata());
      }
      add_prompt({text, request.at("messages")}, tokenizers.at(path), result);
    }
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
