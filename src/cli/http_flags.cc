#include "cli/http_flags.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "base/ascii.h"
#include "cli/text_file.h"

namespace cairn {
namespace {

constexpr int kMostSeconds = 1000000;

// A key that was meant but is blank, as from an unset shell variable, must not open the server.
void add_keys(const std::vector<std::string>& keys, HttpOptions& http) {
  if (keys.empty()) {
    fail(ErrorCode::kInvalidArgument, "it holds no key; give one, or leave the flag out");
  }
  http.api_keys.insert(http.api_keys.end(), keys.begin(), keys.end());
}

std::vector<std::string> parse_origins(const std::string& value) {
  std::vector<std::string> origins = split_list(lower_case(value));
  for (const std::string& origin : origins) {
    const std::size_t scheme_end = origin.find("://");
    const bool is_whole = scheme_end != std::string::npos &&
                          origin.find('/', scheme_end + 3) >= origin.size() - 1 &&
                          origin.find('*') == std::string::npos;
    if (!is_whole && origin != "*" && origin != "localhost" && origin != "null") {
      fail(ErrorCode::kInvalidArgument,
           "expected an origin such as https://example.com:8443, localhost or *, got '{}'", origin);
    }
  }
  return origins;
}

std::vector<std::string> parse_hosts(const std::string& value) {
  std::vector<std::string> hosts = split_list(value);
  for (const std::string& host : hosts) {
    if (host != "*" && host.find_first_of("/*") != std::string::npos) {
      fail(ErrorCode::kInvalidArgument, "expected a name such as example.com, or *, got '{}'",
           host);
    }
  }
  return hosts;
}

Flags::Setter whole_seconds(std::chrono::seconds& target, int least) {
  return [&target, least](const std::string& value) {
    target = std::chrono::seconds(parse_number<int>(value, least, kMostSeconds));
  };
}

void add_access_flags(Flags& flags, HttpOptions& http) {
  flags.add({"--api-key", "Keys, separated by commas, of which a request needs one",
             "LLAMA_ARG_API_KEY,LLAMA_API_KEY"},
            "KEYS", [&](const std::string& value) { add_keys(split_list(value), http); });
  flags.add(
      {"--api-key-file", "A file with one key a line", "LLAMA_ARG_API_KEY_FILE"}, "PATH",
      [&](const std::string& path) { add_keys(split_list(read_text_file(path), '\n'), http); });
  flags.add({"--cors-origins",
             "Web pages that may use the server, as in https://example.com,localhost; * for all "
             "(default: localhost)",
             "LLAMA_ARG_CORS_ORIGINS"},
            "ORIGINS", [&](const std::string& value) { http.origins = parse_origins(value); });
  flags.add({"--allowed-hosts", "More names for the server, as behind a proxy; * for all",
             "LLAMA_ARG_ALLOWED_HOSTS"},
            "NAMES", [&](const std::string& value) { http.hosts = parse_hosts(value); });
}

void add_limit_flags(Flags& flags, HttpOptions& http) {
  flags.add({"--max-body-size", "The largest request, in MiB or as in 512K (default: 100)",
             "LLAMA_ARG_MAX_BODY_SIZE"},
            "SIZE", [&](const std::string& value) {
              http.largest_body = parse_size(value);
              if (http.largest_body == 0) {
                fail(ErrorCode::kInvalidArgument, "expected a size above 0, got '{}'", value);
              }
            });
  flags.add({"--max-requests", "Requests that may run or queue; more get 503 (default: 512)",
             "LLAMA_ARG_MAX_REQUESTS"},
            "N", http.most_requests, 1, 65536);
  flags.add(
      {"-to,--timeout", "How long a read of a body or a write to a client may take (default: 600)",
       "LLAMA_ARG_TIMEOUT"},
      "SECONDS", whole_seconds(http.timeout, 1));
  flags.add({"--idle-timeout",
             "How long a connection may wait for a request, or for its headers (default: 10)",
             "LLAMA_ARG_IDLE_TIMEOUT"},
            "SECONDS", whole_seconds(http.idle_timeout, 1));
  flags.add({"--drain-timeout", "How long requests may go on after SIGTERM (default: 25)",
             "LLAMA_ARG_DRAIN_TIMEOUT"},
            "SECONDS", whole_seconds(http.drain_timeout, 0));
  flags.add({"--sse-ping-interval",
             "The longest silence in a stream; -1 or 0 for no heartbeats (default: 10)",
             "LLAMA_ARG_SSE_PING_INTERVAL"},
            "SECONDS", [&](const std::string& value) {
              const std::chrono::duration<double> interval(
                  std::max(parse_number<double>(value, -1, kMostSeconds), 0.0));
              http.heartbeat = std::chrono::ceil<std::chrono::milliseconds>(interval);
            });
}

}  // namespace

void add_http_flags(Flags& flags, HttpOptions& http) {
  flags.group("Server");
  flags.add({"--host", "The address to listen on (default: 127.0.0.1)", "LLAMA_ARG_HOST"}, "HOST",
            http.host);
  flags.add({"--port", "The port; 0 takes any free one (default: 8080)", "LLAMA_ARG_PORT"}, "PORT",
            http.port, 0, 65535);
  flags.add_switch({"--webui,--ui", "on or off: serve the web page at / (default: on)",
                    "LLAMA_ARG_WEBUI,LLAMA_ARG_UI"},
                   http.web_page);
  flags.add_switch(
      {"--no-webui,--no-ui", "Serve no web page", "LLAMA_ARG_NO_WEBUI,LLAMA_ARG_NO_UI"},
      [&](const std::string& value) { http.web_page = !parse_bool(value); });
  add_access_flags(flags, http);
  add_limit_flags(flags, http);
}

}  // namespace cairn
