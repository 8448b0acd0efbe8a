#pragma once

#include "server/dialect_chat.h"
#include "server/responses_tools.h"

namespace cairn {

struct ResponsesRequest {
  DialectChat chat;
  ResponsesTools tools = {};
  Json echo = Json::object();  // The request's members that every response repeats.
};

// Reads the body of a Responses request. Throws kInvalidArgument or kUnsupported.
ResponsesRequest read_responses_request(const Json& body);

}  // namespace cairn
