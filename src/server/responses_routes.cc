#include "server/responses_routes.h"

#include <array>
#include <utility>

#include "server/error_response.h"
#include "server/responses_request.h"
#include "server/responses_wording.h"

namespace cairn {
namespace {

// Codex recognises an overflow only as a stream that fails.
RouteResponse failed_stream(Wording& wording, const Failure& failure) {
  std::string bytes = event_bytes(wording.opening());
  bytes += event_bytes(wording.failed(failure));
  return {.stream = [bytes = std::move(bytes)](const WriteBytes& write) { write(bytes); }};
}

RouteResponse create_response(const Service& service, const RouteRequest& http) {
  const Json body = parse_json_object(http.body);
  const bool stream = JsonFields(body).boolean("stream", false);
  ResponsesRequest request = read_responses_request(body);
  ChatTurn turn = prepare_turn(service, std::move(request.chat));
  const std::shared_ptr<Wording> wording =
      make_responses_wording(service, turn, std::move(request.tools), request.echo);
  try {
    return complete(service, std::move(turn.request), http, stream, wording);
  } catch (const ContextOverflow&) {
    if (!stream) {
      throw;
    }
    return failed_stream(*wording, describe_failure(std::current_exception()));
  }
}

RouteResponse count_tokens(const Service& service, const RouteRequest& http) {
  const ResponsesRequest request = read_responses_request(parse_json_object(http.body));
  return {.body = json_text({{"object", "response.input_tokens"},
                             {"input_tokens", count_prompt_tokens(service, request.chat)}})};
}

RouteResponse apply_template(const Service& service, const RouteRequest& http) {
  return show_prompt(service, read_responses_request(parse_json_object(http.body)).chat);
}

constexpr std::array kHandlers = {
    std::pair{"/v1/responses", &create_response},
    std::pair{"/responses", &create_response},
    std::pair{"/v1/responses/input_tokens", &count_tokens},
    std::pair{"/v1/responses/apply-template", &apply_template},
};

}  // namespace

void add_responses_routes(const Service& service, std::vector<Route>& routes) {
  for (const auto& [path, handle] : kHandlers) {
    routes.push_back({"POST", path, std::bind_front(handle, std::cref(service)), responses_error});
  }
}

void add_responses_outlines(std::vector<Route>& routes) {
  for (const auto& [path, handle] : kHandlers) {
    routes.push_back({"POST", path, nullptr, responses_error});
  }
}

}  // namespace cairn
