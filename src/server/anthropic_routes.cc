#include "server/anthropic_routes.h"

#include <array>
#include <utility>

#include "server/anthropic_request.h"
#include "server/anthropic_wording.h"

namespace cairn {
namespace {

RouteResponse create_message(const Service& service, const RouteRequest& http) {
  const Json body = parse_json_object(http.body);
  const bool stream = JsonFields(body).boolean("stream", false);
  ChatTurn turn = prepare_turn(service, read_anthropic_request(body));
  const std::shared_ptr<Wording> wording = make_anthropic_wording(service, turn);
  return complete(service, std::move(turn.request), http, stream, wording);
}

RouteResponse count_message_tokens(const Service& service, const RouteRequest& http) {
  const DialectChat chat = read_anthropic_request(parse_json_object(http.body));
  return {.body = json_text({{"input_tokens", count_prompt_tokens(service, chat)}})};
}

RouteResponse apply_message_template(const Service& service, const RouteRequest& http) {
  return show_prompt(service, read_anthropic_request(parse_json_object(http.body)));
}

constexpr std::array kMessageHandlers = {
    std::pair{"/v1/messages", &create_message},
    std::pair{"/v1/messages/count_tokens", &count_message_tokens},
    std::pair{"/v1/messages/apply-template", &apply_message_template},
};

}  // namespace

void add_anthropic_routes(const Service& service, std::vector<Route>& routes) {
  for (const auto& [path, handle] : kMessageHandlers) {
    routes.push_back({"POST", path, std::bind_front(handle, std::cref(service)), anthropic_error});
  }
}

void add_anthropic_outlines(std::vector<Route>& routes) {
  for (const auto& [path, handle] : kMessageHandlers) {
    routes.push_back({"POST", path, nullptr, anthropic_error});
  }
}

}  // namespace cairn
