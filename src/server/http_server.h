#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/route.h"

namespace cairn {

struct HttpOptions {
  std::string host = "127.0.0.1";
  int port = 8080;                    // 0: any free one.
  std::vector<std::string> api_keys;  // When there are some, every route but /health needs one.
  std::chrono::seconds timeout{600};  // For each read from or write to a client.
};

// HTTP with one thread a connection. It listens from its construction, so that a busy port is
// reported before a model loads, and answers 503 until it has routes.
class HttpServer {
 public:
  // Throws kNetwork.
  explicit HttpServer(HttpOptions options);
  ~HttpServer();

  // Where a client on this machine reaches it, such as "http://127.0.0.1:8080".
  std::string url() const;

  // Answers `routes` for as long as `meanwhile` runs, then closes every connection. Call it once.
  void serve(std::vector<Route> routes, const std::function<void()>& meanwhile);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace cairn
