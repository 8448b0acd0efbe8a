#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/http_options.h"
#include "server/route.h"

namespace cairn {

// HTTP with one thread a connection. It listens from its construction, so that a busy port is
// reported before a model loads, and answers 503 until it has routes.
class HttpServer {
 public:
  // Throws kNetwork. Warns if other machines may use it without a key.
  explicit HttpServer(HttpOptions options);
  ~HttpServer();

  // Where a client on this machine reaches it, such as "http://127.0.0.1:8080".
  std::string url() const;

  // Answers `routes` for as long as `meanwhile` runs, then closes every connection. Call it once.
  void serve(std::vector<Route> routes, const std::function<void()>& meanwhile);

  // For `meanwhile`: refuses new work, and returns when the requests under way have ended, the
  // drain's time has run out, or `is_cut_short` says so.
  void drain(const std::function<bool()>& is_cut_short);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace cairn
