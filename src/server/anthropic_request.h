#pragma once

#include "server/dialect_chat.h"

namespace cairn {

// Reads the body of a Messages request. Throws kInvalidArgument or kUnsupported.
DialectChat read_anthropic_request(const Json& body);

}  // namespace cairn
