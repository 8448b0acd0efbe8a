#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "server/route.h"

namespace cairn {

// How one route words one answer. Each string is a JSON body, or the data of an event.
class Wording {
 public:
  virtual ~Wording() = default;

  virtual std::string whole(const Answer& answer) = 0;
  // The events that open a stream, and those for each part of the answer.
  virtual std::vector<std::string> opening() { return {}; }
  virtual std::vector<std::string> events(const Answer& part) = 0;
};

// Submits `request` and answers with its result, whole or as a stream. A request that the engine
// rejects throws before any header goes out; one that `http` abandons is cancelled.
RouteResponse complete(Engine& engine, Request request, const RouteRequest& http, bool stream,
                       const std::shared_ptr<Wording>& wording);

}  // namespace cairn
