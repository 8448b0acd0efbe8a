#pragma once

#include <cstddef>
#include <memory>
#include <span>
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

// How one route words the answers, or choices, for one prompt. Only the request's own thread calls
// it.
class ChoicesWording {
 public:
  explicit ChoicesWording(MessageMap messages = {}) : messages_(std::move(messages)) {}
  virtual ~ChoicesWording() = default;

  // Of the prompt, to say where it missed the cache.
  const MessageMap& messages() const { return messages_; }

  // The JSON body of a response that is not streamed.
  virtual std::string whole_choices(std::span<const Answer> answers) = 0;

  // Sent with the headers, at once, even if the request has to queue.
  virtual Events opening() { return {}; }
  // Of the first choice's prompt, before any of the answer.
  virtual Events progress_events(const PromptProgress& /*progress*/) { return {}; }
  // The choices take turns, and end in any order.
  virtual Events choice_events(std::size_t choice, const Answer& part) = 0;
  // Breaks a long silence. With no events, a comment goes out, which some clients do not count.
  virtual Events heartbeat() { return {}; }
  // Ends a stream that fails after its headers. By default, llama-server's error as data.
  virtual Events failed(const Failure& failure);

 private:
  MessageMap messages_;
};

// The same for a route that gives one answer.
class Wording : public ChoicesWording {
 public:
  using ChoicesWording::ChoicesWording;

  virtual std::string whole(const Answer& answer) = 0;
  virtual Events events(const Answer& part) = 0;

  std::string whole_choices(std::span<const Answer> answers) final { return whole(answers[0]); }
  Events choice_events(std::size_t /*choice*/, const Answer& part) final { return events(part); }
};

// Submits `request` and answers with its result, whole or as a stream. Any failure before the
// headers go out is thrown, for the route to word. A request that `http` abandons is cancelled.
RouteResponse complete(const Service& service, Request request, const RouteRequest& http,
                       bool stream, const std::shared_ptr<Wording>& wording);
// The same with a request for each choice, at least one. If one fails, all do.
RouteResponse complete_choices(const Service& service, std::vector<Request> requests,
                               const RouteRequest& http, bool stream,
                               const std::shared_ptr<ChoicesWording>& wording);

}  // namespace cairn
