#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

#include "server/route.h"

namespace cairn {

struct HttpOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0: any free one.

  bool web_page = true;

  // When there are some, all but health, / and the web page's files need one.
  std::vector<std::string> api_keys;
  std::vector<std::string> origins = {"localhost"};  // See SiteCheck for these two.
  std::vector<std::string> hosts;

  std::size_t largest_body = std::size_t{100} << 20;  // Before and after decompression.
  std::size_t most_requests = 512;                    // POSTs, running or queued.
  std::chrono::seconds timeout{600};      // For each read of a body, or write to a client.
  std::chrono::seconds idle_timeout{10};  // For a request to start, and again for its headers.
  std::chrono::seconds drain_timeout{25};
  std::chrono::milliseconds heartbeat = kDefaultHeartbeat;
};

}  // namespace cairn
