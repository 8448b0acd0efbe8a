#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "chat/chat_prompt.h"
#include "engine/engine.h"
#include "server/route.h"

namespace cairn {

// How one route words one answer. Each string is a JSON body, or the data of an event.
class Wording {
 public:
  explicit Wording(MessageMap messages = {}) : messages_(std::move(messages)) {}
  virtual ~Wording() = default;

  // Of the prompt, to say where it missed the cache.
  const MessageMap& messages() const { return messages_; }

  virtual std::string whole(const Answer& answer) = 0;
  // The events that open a stream, and those for each part of the answer.
  virtual std::vector<std::string> opening() { return {}; }
  virtual std::vector<std::string> events(const Answer& part) = 0;

 private:
  MessageMap messages_;
};

// Submits `request` and answers with its result, whole or as a stream. A request that the engine
// rejects throws before any header goes out; one that `http` abandons is cancelled.
RouteResponse complete(Engine& engine, Request request, const RouteRequest& http, bool stream,
                       const std::shared_ptr<Wording>& wording);

}  // namespace cairn
