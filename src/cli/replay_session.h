#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/replay_client.h"
#include "cli/replay_prefixes.h"
#include "cli/replay_report.h"
#include "server/json_fields.h"
#include "server/trace.h"

namespace cairn {

struct ReplayOptions {
  std::string url = "http://127.0.0.1:8080";
  std::string api_key;
  std::string model;                      // Replaces the requests' own, unless it is empty.
  std::optional<std::size_t> max_tokens;  // A request's own lower limit stays.
};

// Sends a trace's requests to one server, and works out how much of each it could have reused.
class ReplaySession {
 public:
  explicit ReplaySession(ReplayOptions options);

  // A refusal is in the result. Throws kNetwork when later requests would fare no better.
  ReplayedRequest send(const TracedRequest& request);

 private:
  std::optional<std::size_t> count_reusable(const ReplayedRequest& result, const Json& body);
  std::optional<std::vector<Token>> prompt_tokens(const std::string& route, const Json& body);
  Json ask(const std::string& route, const Json& body, const char* member);

  ReplayOptions options_;
  ReplayClient client_;
  SeenPrompts seen_;
  std::set<std::string> lacking_routes_;
};

}  // namespace cairn
