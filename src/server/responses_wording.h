#pragma once

#include <memory>

#include "server/chat_turn.h"
#include "server/completion.h"
#include "server/responses_tools.h"

namespace cairn {

// The answer to `turn` as a response, or as the events that build one. It repeats `echo`'s members.
std::shared_ptr<Wording> make_responses_wording(const Service& service, const ChatTurn& turn,
                                                ResponsesTools tools, const Json& echo);

RouteResponse responses_error(const Failure& failure);

}  // namespace cairn
