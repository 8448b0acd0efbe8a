#pragma once

#include "chat/chat_prompter.h"
#include "engine/request.h"
#include "server/json_fields.h"
#include "text/tokenizer.h"

namespace cairn {

// The budget, its message, the loop guard's fields and reasoning_control. read_request() calls it.
// Throws kInvalidArgument.
void read_reasoning_fields(const JsonFields& fields, ReasoningOptions& options);

// For a chat: has the engine see the reasoning and the control tokens as the output parser will.
void follow_chat_output(const ChatPrompter& prompter, const PreparedChat& chat, Request& request);

// For a route that takes a bare prompt, where the client names the tags. Call it once the request
// has its prompt. Throws kInvalidArgument if a field needs tags and there are none.
void read_reasoning_tags(const JsonFields& fields, const Tokenizer& tokenizer, Request& request);

// Adds `loop_guard` to a response if the guard was triggered, and `stop_detail` if it ended the
// answer. `answer` is the whole, or the last part.
void add_loop_report(const Answer& answer, const Tokenizer& tokenizer, Json& body);
// Adds llama-server's counts of reasoning and visible tokens, if the request had tags.
void add_reasoning_counts(const Timings& timings, Json& body);

}  // namespace cairn
