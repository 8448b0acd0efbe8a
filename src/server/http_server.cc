#include "server/http_server.h"

#define CPPHTTPLIB_LISTEN_BACKLOG 512
// Lifted, so that the limit on all the headers together is the one that a client meets.
#define CPPHTTPLIB_HEADER_MAX_LENGTH (std::size_t{1} << 20)
#define CPPHTTPLIB_MAX_LINE_LENGTH CPPHTTPLIB_HEADER_MAX_LENGTH
#include <httplib.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <cerrno>
#include <future>
#include <list>
#include <thread>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/socket.h"
#include "server/client_socket.h"
#include "server/error_response.h"
#include "server/gate.h"
#include "server/request_id.h"

namespace cairn {
namespace {

using Clock = std::chrono::steady_clock;

// Beyond those of a full queue, for health checks and refusals.
constexpr std::size_t kSpareConnections = 256;
constexpr std::chrono::milliseconds kDrainCheck{20};
constexpr std::size_t kLongestLoggedPath = 200;

// httplib's pool can leave a connection of a burst waiting behind a long answer.
class ThreadPerConnection final : public httplib::TaskQueue {
 public:
  explicit ThreadPerConnection(std::size_t most) : most_(most) {}

  bool enqueue(std::function<void()> serve) override {
    connections_.remove_if([](const std::future<void>& connection) {
      return connection.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (connections_.size() >= most_) {
      return false;
    }
    try {
      // The node comes first: a future that is dropped waits for its whole connection.
      std::list<std::future<void>> added(1);
      added.front() = std::async(std::launch::async, std::move(serve));
      connections_.splice(connections_.end(), added);
    } catch (const std::exception&) {
      return false;
    }
    return true;
  }

  void shutdown() override { connections_.clear(); }

 private:
  std::size_t most_;
  std::list<std::future<void>> connections_;
};

// httplib's own stream limits each wait but not their sum, and does not notice a stop.
class LimitedStream final : public httplib::Stream {
 public:
  explicit LimitedStream(ClientSocket& client) : client_(&client) {}

  ssize_t read(char* bytes, std::size_t size) override { return client_->read({bytes, size}); }
  ssize_t write(const char* bytes, std::size_t size) override {
    return client_->write({bytes, size});
  }
  bool is_readable() const override { return client_->has_unread_bytes(); }
  bool wait_readable() const override { return true; }  // read() and write() do the waiting.
  bool wait_writable() const override { return true; }
  socket_t socket() const override { return client_->descriptor(); }
  time_t duration() const override { return 0; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}

 private:
  ClientSocket* client_;
};

// One request and its response.
struct Exchange {
  ClientSocket* client;
  Clock::time_point arrived = Clock::now();
  RequestHead head = {};
  Admission admission = {};
  std::string id = {};
  std::optional<LoggedRequestId> logged_id = {};
  bool failed = false;

  void identify(const httplib::Request& request) {
    if (id.empty()) {
      id = choose_request_id(request.get_header_value("X-Request-Id"));
      logged_id.emplace(id);
    }
  }
};

// httplib gives its handlers nothing that leads back to the connection.
thread_local Exchange* exchange = nullptr;

RequestHead head_of(const httplib::Request& request) {
  RequestHead head{
      request.method, request.path, {}, request.get_header_value_u64("Content-Length")};
  for (const auto& [name, value] : request.headers) {
    head.headers.emplace(lower_case(name), request.get_header_value(name));
  }
  return head;
}

// Every body is JSON, though curl labels one as a form, and every response is whole and plain.
void keep_httplib_from_interpreting(httplib::Request& request) {
  request.headers.erase("Content-Type");
  request.headers.erase("Accept-Encoding");
  request.ranges.clear();
  if (!request.has_header("Content-Length") && !request.has_header("Transfer-Encoding")) {
    request.set_header("Content-Length", "0");
  }
}

void deliver(RouteResponse from, httplib::Response& to) {
  to.status = from.status;
  for (const auto& [name, value] : from.headers) {
    to.set_header(name, value);
  }
  if (!from.stream) {
    to.set_content(std::move(from.body), from.body_type);
    return;
  }
  to.set_header("Cache-Control", "no-cache");
  to.set_header("X-Accel-Buffering", "no");  // nginx would hold the events back.
  to.set_chunked_content_provider(
      "text/event-stream",
      [stream = std::move(from.stream)](std::size_t /*offset*/, httplib::DataSink& sink) {
        // To httplib an empty write is the end.
        stream([&](std::string_view bytes) {
          return bytes.empty() || sink.write(bytes.data(), bytes.size());
        });
        sink.done();
        return true;
      });
}

// Returns whether the gate has answered in the route's place.
bool deliver_early_reply(httplib::Response& response) {
  const std::optional<RouteResponse>& reply = exchange->admission.reply;
  if (reply) {
    deliver(*reply, response);
  }
  return reply.has_value();
}

// Runs just before any response goes out.
void stamp(const httplib::Request& request, httplib::Response& response) {
  exchange->identify(request);
  exchange->client->start_response();
  exchange->failed = response.status >= 400;
  NamedValues& headers = exchange->admission.headers;
  // OpenAI's SDK reads the first, and Anthropic's the second.
  headers["X-Request-Id"] = headers["Request-Id"] = exchange->id;
  if (response.status == 503) {
    headers["Retry-After"] = "1";
  }
  for (const auto& [name, value] : headers) {
    response.headers.erase(name);
    response.set_header(name, value);
  }
  if (exchange->failed && !is_health_path(request.path)) {
    spdlog::info("answered {:?} with {}",
                 (request.method + " " + request.path).substr(0, kLongestLoggedPath),
                 response.status);
  }
}

[[noreturn]] void fail_to_listen(const HttpOptions& options, int error) {
  if (error == EADDRINUSE || error == EACCES) {
    fail(ErrorCode::kNetwork, "port {} {}; choose another with --port", options.port,
         error == EADDRINUSE ? "is in use" : "needs more privileges");
  }
  fail(ErrorCode::kNetwork,
       "cannot listen on '{}'; give --host an address of this machine, such as 127.0.0.1",
       options.host);
}

}  // namespace

class HttpServer::Listener final : private httplib::Server {
 public:
  explicit Listener(HttpOptions options) : options_(std::move(options)), gate_(options_) {
    // httplib decodes %41 in a header, so a key must be decoded too to match.
    for (std::string& key : options_.api_keys) {
      key = httplib::decode_path_component(key);
    }
    configure_sockets();
    configure_handlers();
    errno = 0;
    port_ = options_.port == 0 ? bind_to_any_port(options_.host) : options_.port;
    if (port_ < 0 || (options_.port != 0 && !bind_to_port(options_.host, port_))) {
      fail_to_listen(options_, errno);
    }
    thread_ = std::thread([this] { listen_after_bind(); });
    wait_until_ready();
  }

  ~Listener() override {
    stopping_ = true;
    stop();
    thread_.join();
  }

  const HttpOptions& options() const { return options_; }
  Gate& gate() { return gate_; }
  int port() const { return port_; }

 private:
  void configure_sockets() {
    new_task_queue = [this] {
      return new ThreadPerConnection(options_.most_requests + kSpareConnections);
    };
    // With httplib's default, SO_REUSEPORT, a second server would silently share a busy port.
    set_socket_options(allow_rebinding);
    set_tcp_nodelay(true);
    set_keep_alive_timeout(options_.idle_timeout.count());  // Only for its Keep-Alive header.
    set_payload_max_length(options_.largest_body);
  }

  void configure_handlers() {
    set_expect_100_continue_handler([](const auto& /*request*/, auto& response) {
      return deliver_early_reply(response) ? response.status : 100;
    });
    set_pre_routing_handler([](const auto& /*request*/, auto& response) {
      return deliver_early_reply(response) ? HandlerResponse::Handled : HandlerResponse::Unhandled;
    });
    const Handler handle = [this](const auto& request, auto& response) {
      deliver(answer(request), response);
    };
    // Any path: a dot would leave out line breaks.
    Get(R"([\s\S]*)", handle).Post(R"([\s\S]*)", handle);
    set_error_handler([this](const auto& request, auto& response) {
      if (response.body.empty()) {
        deliver(gate_.word(request.path, explain(response.status)), response);
      }
    });
    set_post_routing_handler(stamp);
  }

  bool process_and_close_socket(socket_t socket) override {
    ClientSocket client(socket, options_, stopping_);
    while (client.await_head() && serve_request(client)) {
    }
    return true;
  }

  // Returns whether the connection can take another.
  bool serve_request(ClientSocket& client) {
    Exchange current{.client = &client};
    exchange = &current;
    LimitedStream stream(client);
    bool closed = false;
    const bool sent = process_request(stream, "", 0, "", 0, false, closed, [&](auto& request) {
      client.start_body();
      current.identify(request);
      current.head = head_of(request);
      current.admission = gate_.admit(current.head);
      keep_httplib_from_interpreting(request);
    });
    exchange = nullptr;
    return sent && !closed && !current.failed;
  }

  // For the errors that httplib finds by itself.
  Failure explain(int status) const {
    if (const std::optional<Failure>& limit = exchange->client->broken_limit()) {
      return *limit;
    }
    if (status == 413) {
      return gate_.body_too_large();
    }
    return {status, fmt::format("{}; send {}", httplib::status_message(status),
                                status == 415 ? "the body plain, or compressed with zstd or gzip"
                                              : "well-formed HTTP, with at most 100 headers")};
  }

  RouteResponse answer(const httplib::Request& request) const {
    try {
      const Route& route = *exchange->admission.route;
      return route.handle(
          {.body = request.body,
           .is_abandoned =
               [this, closed = request.is_connection_closed] { return stopping_ || closed(); },
           .argument = route_argument(route, request.path),
           .query = NamedValues(request.params.begin(), request.params.end()),
           .headers = exchange->head.headers,
           .id = exchange->id,
           .heartbeat = options_.heartbeat,
           .arrived = exchange->arrived});
    } catch (const std::exception&) {
      return gate_.word(request.path, describe_failure(std::current_exception()));
    }
  }

  HttpOptions options_;
  Gate gate_;
  int port_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

HttpServer::HttpServer(HttpOptions options) {
  if (options.api_keys.empty() && !is_loopback(options.host)) {
    spdlog::warn("anyone who can reach {} can use this server; set --api-key", options.host);
  }
  listener_ = std::make_unique<Listener>(std::move(options));
}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const {
  const std::string& host = listener_->options().host;
  const std::string local = host == "0.0.0.0" ? "127.0.0.1" : host == "::" ? "::1" : host;
  const bool is_ipv6 = local.find(':') != std::string::npos;
  return fmt::format("http://{}:{}", is_ipv6 ? "[" + local + "]" : local, listener_->port());
}

void HttpServer::serve(std::vector<Route> routes, const std::function<void()>& meanwhile) {
  // The routes borrow from the caller, so the connections must end even if `meanwhile` throws.
  const httplib::detail::scope_exit close_connections([this] { listener_.reset(); });
  listener_->gate().open(std::move(routes));
  meanwhile();
}

void HttpServer::drain(const std::function<bool()>& is_cut_short) {
  Gate& gate = listener_->gate();
  const std::chrono::seconds timeout = listener_->options().drain_timeout;
  const Clock::time_point deadline = Clock::now() + timeout;
  gate.drain();
  if (const std::size_t count = gate.requests_under_way(); count > 0) {
    spdlog::info("draining: up to {} s for {} under way; a second signal stops at once",
                 timeout.count(), count);
  }
  while (gate.requests_under_way() > 0 && Clock::now() < deadline && !is_cut_short()) {
    std::this_thread::sleep_for(kDrainCheck);
  }
}

}  // namespace cairn
