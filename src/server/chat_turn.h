#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/chat_prompt.h"
#include "chat/conversation.h"
#include "chat/output/output_parser.h"
#include "engine/reasoning_tracker.h"
#include "engine/request.h"
#include "server/json_fields.h"
#include "server/reasoning_format.h"
#include "server/service.h"

// The step that every chat API shares. A route reads its dialect into a Conversation, submits the
// turn's request, and words what a TurnReader makes of the answer.

namespace cairn {

// A conversation that is ready for the engine.
struct ChatTurn {
  Request request;      // Make the TurnReader before moving it into the engine.
  MessageMap messages;  // For a Wording, and to say where the prompt missed the cache.
  OutputFormat format;
  std::shared_ptr<const Conversation> conversation;
  ReasoningFormat reasoning_format = ReasoningFormat::kSeparate;
};

// `settings` holds the sampling, stop, cache and reasoning fields. `schema`, if not null, is a JSON
// Schema for the answer, which leaves the model free to call a tool instead. A forced call replaces
// any schema or grammar. complete() reports the keywords that the request's grammar does not
// enforce. Throws kInvalidArgument or kUnsupported.
ChatTurn prepare_turn(const Service& service, Conversation conversation, Request settings,
                      const Json* schema = nullptr);

enum class TurnFinish {
  kEndOfTurn,
  kStopString,
  kToolCalls,  // The model ended its turn after one call or more.
  kMaxTokens,  // This and those below cut the output off, perhaps inside a call.
  kContextFull,
  kLoop,
};

// Parses one answer to a turn. When the answer ends, it asks the engine to read the history as the
// next request will send it. The service must outlive it; one thread at a time may call it.
class TurnReader {
 public:
  // Calls get ids that begin with `call_prefix`.
  TurnReader(const Service& service, const ChatTurn& turn, std::string call_prefix = "call_");

  // Takes the whole answer, or each part in order. The last part gives up all that was held back.
  OutputEvents read(const Answer& part);

  // All that has been read.
  const ParsedOutput& output() const { return parser_.output(); }
  // The same as the client will send it back: in the turn's reasoning format, with the calls' ids.
  Message message() const;
  const std::string& call_id(std::size_t call) const { return call_ids_.at(call); }
  // Unset until the last part.
  std::optional<TurnFinish> finish() const { return finish_; }

 private:
  void show_reasoning_inline(std::string_view text, OutputEvents& events);
  void prefill_next_history(const Timings& timings) const;

  const Service* service_;
  std::shared_ptr<const Conversation> conversation_;
  CacheRequest cache_;
  std::string call_prefix_;
  OutputParser parser_;
  ReasoningFormat reasoning_format_;
  ReasoningTracker tracker_;
  std::string inline_reasoning_;
  std::vector<std::string> call_ids_;
  std::optional<TurnFinish> finish_;
};

}  // namespace cairn
