#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "chat/chat_prompt.h"
#include "engine/request.h"
#include "server/route.h"
#include "server/service.h"

namespace cairn {

// One server-sent event. Neither member may hold a line break.
struct Event {
  std::string data;
  std::string name = {};  // Its `event:` line, if it has one.
};

using Events = std::vector<Event>;

// As they go over the wire.
std::string event_bytes(const Events& events);

// How one route words one answer. Only the request's own thread calls it.
class Wording {
 public:
  explicit Wording(MessageMap messages = {}) : messages_(std::move(messages)) {}
  virtual ~Wording() = default;

  // Of the prompt, to say where it missed the cache.
  const MessageMap& messages() const { return messages_; }

  // The JSON body of an answer that is not streamed.
  virtual std::string whole(const Answer& answer) = 0;

  // Sent with the headers, at once, even if the request has to queue.
  virtual Events opening() { return {}; }
  virtual Events events(const Answer& part) = 0;
  // Breaks a long silence. With no events, a comment goes out, which some clients do not count.
  virtual Events heartbeat() { return {}; }
  // Ends a stream that fails after its headers. By default, llama-server's error as data.
  virtual Events failed(const Failure& failure);

 private:
  MessageMap messages_;
};

// Submits `request` and answers with its result, whole or as a stream. Any failure before the
// headers go out is thrown, for the route to word. A request that `http` abandons is cancelled.
RouteResponse complete(const Service& service, Request request, const RouteRequest& http,
                       bool stream, const std::shared_ptr<Wording>& wording);

}  // namespace cairn
