// Renders a chat template for each JSON line of standard input, for the Python tests. An answer
// has the text and the byte ranges of template text in it, or an error.

#include <nlohmann/json.hpp>

#include <exception>
#include <iostream>
#include <string>

#include "base/error.h"
#include "chat/chat_template.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

Json answer(const Json& request) {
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
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << cairn::answer(cairn::Json::parse(line)).dump() << '\n' << std::flush;
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
