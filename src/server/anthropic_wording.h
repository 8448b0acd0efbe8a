#pragma once

#include <memory>

#include "server/chat_turn.h"
#include "server/completion.h"

namespace cairn {

// The answer to `turn` as a message, or as the events that build one.
std::shared_ptr<Wording> make_anthropic_wording(const Service& service, const ChatTurn& turn);

RouteResponse anthropic_error(const Failure& failure);

}  // namespace cairn
