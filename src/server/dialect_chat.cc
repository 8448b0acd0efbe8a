#include "server/dialect_chat.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "server/nested_fields.h"
#include "server/request_fields.h"

namespace cairn {

DialectChat::DialectChat(const Json& body, std::initializer_list<std::string_view> own_names) {
  for (const auto& [name, value] : body.get_ref<const Json::object_t&>()) {
    if (std::ranges::count(own_names, name) == 0) {
      settings[name] = value;
    }
  }
  conversation.template_kwargs = object_text(JsonFields(body), "chat_template_kwargs");
}

ChatTurn prepare_turn(const Service& service, DialectChat chat) {
  return prepare_turn(service, std::move(chat.conversation),
                      read_request(JsonFields(chat.settings), service.defaults, service.tokenizer),
                      chat.schema ? &*chat.schema : nullptr);
}

std::size_t count_prompt_tokens(const Service& service, const DialectChat& chat) {
  return service.tokenizer.encode_prompt(service.chat.render(chat.conversation).text).size();
}

RouteResponse show_prompt(const Service& service, const DialectChat& chat) {
  return {.body = json_text({{"prompt", service.chat.render(chat.conversation).text.str()}})};
}

void refuse_attachment(std::string_view type) {
  constexpr std::size_t kLongestType = 40;
  fail(ErrorCode::kUnsupported, "Cairn cannot read content of the type {:?} here; send text only",
       type.substr(0, kLongestType));
}

}  // namespace cairn
