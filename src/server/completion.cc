#include "server/completion.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <utility>

#include "server/cache_miss.h"
#include "server/error_response.h"

namespace cairn {
namespace {

constexpr std::chrono::milliseconds kAbandonmentCheck{50};
// Clients and proxies drop a stream that is silent for long, as in a queue or a long prefill.
constexpr std::chrono::seconds kHeartbeat{10};

// Only a client that is still there reads it, and then the server is stopping.
RouteResponse abandon() {
  spdlog::info("cancelled a request");
  return error_response(503, "the server is stopping; send the request again once it is back");
}

std::string as_events(const std::vector<std::string>& payloads) {
  std::string bytes;
  for (const std::string& payload : payloads) {
    bytes.append("data: ").append(payload).append("\n\n");
  }
  return bytes;
}

// Returns whether the whole answer went out.
bool send_answer(Generation& generation, Wording& wording,
                 const std::function<bool()>& is_abandoned, const WriteBytes& write) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_write = Clock::now();
  const auto send = [&](const std::string& bytes) {
    last_write = bytes.empty() ? last_write : Clock::now();
    return write(bytes);
  };
  bool connected = send(as_events(wording.opening()));
  while (connected && !is_abandoned()) {
    if (const std::optional<Answer> part = generation.take(Await::kNextPart, kAbandonmentCheck)) {
      connected = send(as_events(wording.events(*part)));
      if (part->stop) {
        log_timings(part->timings, wording.messages());
        return true;
      }
    }
    if (connected && Clock::now() - last_write >= kHeartbeat) {
      connected = send(":\n\n");
    }
  }
  return false;
}

}  // namespace

RouteResponse complete(Engine& engine, Request request, const RouteRequest& http, bool stream,
                       const std::shared_ptr<Wording>& wording) {
  const auto generation = std::make_shared<Generation>(engine.submit(std::move(request)));
  if (stream) {
    return {
        .stream = [generation, wording, abandoned = http.is_abandoned](const WriteBytes& write) {
          try {
            if (!send_answer(*generation, *wording, abandoned, write)) {
              write(as_events({abandon().body}));
            }
          } catch (const std::exception&) {
            write(as_events({error_response(std::current_exception()).body}));
          }
        }};
  }
  while (!http.is_abandoned()) {
    if (const std::optional<Answer> answer = generation->take(Await::kEnd, kAbandonmentCheck)) {
      log_timings(answer->timings, wording->messages());
      return {.body = wording->whole(*answer)};
    }
  }
  return abandon();
}

}  // namespace cairn
