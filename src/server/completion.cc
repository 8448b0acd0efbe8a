#include "server/completion.h"

#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <utility>

#include "server/abandonment.h"
#include "server/cache_miss.h"
#include "server/error_response.h"
#include "server/json_fields.h"

namespace cairn {
namespace {

using Clock = std::chrono::steady_clock;

// The submitted choices on their way to the client. Destroying it cancels them.
class Delivery {
 public:
  Delivery(const Service& service, std::vector<Request> requests, const RouteRequest& http,
           std::shared_ptr<ChoicesWording> wording)
      : unenforced_(requests.front().sampling.unenforced_keywords),
        has_ended_(requests.size()),
        generations_(service.engine.submit_all(std::move(requests))),
        metrics_(service.metrics),
        reuse_(service.reuse),
        arrived_(http.arrived),
        wording_(std::move(wording)),
        is_abandoned_(http.is_abandoned),
        heartbeat_(http.heartbeat) {}

  std::string whole() {
    std::vector<Answer> answers(generations_.size());
    while (!is_abandoned_()) {
      for (Part& part : take(Await::kEnd)) {
        answers[part.choice] = std::move(part.answer);
      }
      if (have_all_ended()) {
        return with_unenforced(wording_->whole_choices(answers));
      }
    }
    abandon();
  }

  void stream(const WriteBytes& write) {
    try {
      send_parts(write);
    } catch (const std::exception&) {
      write(event_bytes(wording_->failed(describe_failure(std::current_exception()))));
    }
  }

 private:
  struct Part {
    std::size_t choice;
    Answer answer;
  };

  [[noreturn]] static void abandon() {
    spdlog::info("cancelled a request");
    refuse_abandoned();
  }

  bool have_all_ended() const { return std::ranges::count(has_ended_, false) == 0; }

  // Running choices advance in the same steps, so it waits only for the first.
  std::vector<Part> take(Await what) {
    std::vector<Part> parts;
    std::chrono::milliseconds patience = kAbandonmentCheck;
    for (std::size_t choice = 0; choice < generations_.size(); ++choice) {
      if (has_ended_[choice]) {
        continue;
      }
      if (auto part = generations_[choice].take(what, std::exchange(patience, {}))) {
        has_ended_[choice] = part->stop.has_value();
        note(choice, *part);
        parts.push_back({choice, std::move(*part)});
      }
    }
    return parts;
  }

  // The first JSON object that goes out, in any dialect, names what the schema does not enforce.
  std::string with_unenforced(std::string object) {
    if (unenforced_.empty() || !object.starts_with('{')) {
      return object;
    }
    const Json pointers = std::exchange(unenforced_, {});
    spdlog::warn("not enforcing these keywords of the schema: {:.1000}", json_text(pointers));
    Json body = Json::parse(object);
    body["unenforced_schema_keywords"] = pointers;
    return json_text(body);
  }

  std::string bytes_of(Events events) {
    for (Event& event : events) {
      event.data = with_unenforced(std::move(event.data));
    }
    return event_bytes(events);
  }

  // As in the response, the prompt counts once, as the first choice read it.
  void note(std::size_t choice, const Answer& part) {
    const Timings& timings = part.timings;
    const Clock::time_point now = Clock::now();
    if (choice == 0 && !queued_) {
      // From the first part, which no slow reader has held up.
      const Seconds unexplained = now - submitted_ - timings.prompt_time - timings.generation_time;
      queued_ = std::max(unexplained, Seconds());
    }
    if (!part.stop) {
      return;
    }
    log_timings(timings, wording_->messages());
    if (choice == 0) {
      first_timings_ = timings;
      reuse_->record(timings, find_cache_miss(timings, wording_->messages()));
    } else {
      metrics_->record_answer(timings);
    }
    if (have_all_ended()) {
      metrics_->record(
          first_timings_,
          {.preparation = submitted_ - arrived_, .queue = queued_, .whole = now - arrived_});
    }
  }

  void send_parts(const WriteBytes& write) {
    Clock::time_point last_write = Clock::now();
    const auto send = [&](const std::string& bytes) {
      last_write = bytes.empty() ? last_write : Clock::now();
      return write(bytes);
    };
    bool connected = send(bytes_of(wording_->opening()));
    while (connected && !is_abandoned_()) {
      const std::vector<Part> parts = take(Await::kNextPart);
      if (const std::optional<PromptProgress> progress = generations_.front().take_progress()) {
        connected = send(bytes_of(wording_->progress_events(*progress)));
      }
      for (const Part& part : parts) {
        connected = connected && send(bytes_of(wording_->choice_events(part.choice, part.answer)));
      }
      if (have_all_ended()) {
        return;
      }
      if (connected && heartbeat_.count() > 0 && Clock::now() - last_write >= heartbeat_) {
        const Events events = wording_->heartbeat();
        connected = send(events.empty() ? ":\n\n" : event_bytes(events));
      }
    }
    abandon();
  }

  std::vector<std::string> unenforced_;  // Until they are reported.
  std::vector<bool> has_ended_;
  std::vector<Generation> generations_;
  std::shared_ptr<RequestMetrics> metrics_;
  std::shared_ptr<ReuseLog> reuse_;
  Clock::time_point arrived_;
  Clock::time_point submitted_ = Clock::now();
  Timings first_timings_;
  std::optional<Seconds> queued_;
  std::shared_ptr<ChoicesWording> wording_;
  std::function<bool()> is_abandoned_;
  std::chrono::milliseconds heartbeat_;
};

}  // namespace

std::string event_bytes(const Events& events) {
  std::string bytes;
  for (const Event& event : events) {
    if (!event.name.empty()) {
      bytes.append("event: ").append(event.name).append("\n");
    }
    bytes.append("data: ").append(event.data).append("\n\n");
  }
  return bytes;
}

Events ChoicesWording::failed(const Failure& failure) {
  return {{.data = error_response(failure).body}};
}

RouteResponse complete(const Service& service, Request request, const RouteRequest& http,
                       bool stream, const std::shared_ptr<Wording>& wording) {
  std::vector<Request> requests;
  requests.push_back(std::move(request));
  return complete_choices(service, std::move(requests), http, stream, wording);
}

RouteResponse complete_choices(const Service& service, std::vector<Request> requests,
                               const RouteRequest& http, bool stream,
                               const std::shared_ptr<ChoicesWording>& wording) {
  const auto delivery = std::make_shared<Delivery>(service, std::move(requests), http, wording);
  if (stream) {
    return {.stream = std::bind_front(&Delivery::stream, delivery)};
  }
  return {.body = delivery->whole()};
}

}  // namespace cairn
