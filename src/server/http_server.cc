#include "server/http_server.h"

// curl labels a body as a form unless told otherwise, and httplib would refuse one over 8 KiB.
#define CPPHTTPLIB_FORM_URL_ENCODED_PAYLOAD_MAX_LENGTH CPPHTTPLIB_PAYLOAD_MAX_LENGTH
#define CPPHTTPLIB_LISTEN_BACKLOG 512
#include <httplib.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <future>
#include <list>
#include <system_error>
#include <thread>
#include <utility>

#include "base/arithmetic.h"
#include "base/ascii.h"
#include "base/error.h"
#include "server/api_keys.h"
#include "server/error_response.h"

namespace cairn {
namespace {

constexpr std::size_t kMostConnections = 512;
constexpr std::size_t kLargestBody = CPPHTTPLIB_PAYLOAD_MAX_LENGTH;

// httplib's pool can leave a connection of a burst waiting behind a long answer.
class ThreadPerConnection final : public httplib::TaskQueue {
 public:
  bool enqueue(std::function<void()> serve) override {
    connections_.remove_if([](const std::future<void>& connection) {
      return connection.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (connections_.size() >= kMostConnections) {
      return false;
    }
    try {
      connections_.push_back(std::async(std::launch::async, std::move(serve)));
    } catch (const std::system_error&) {
      return false;
    }
    return true;
  }

  void shutdown() override { connections_.clear(); }

 private:
  std::list<std::future<void>> connections_;
};

// httplib's own parameters include what it makes of a body that is labelled as a form.
NamedValues query_of(const httplib::Request& request) {
  httplib::Params parameters;
  if (const std::size_t mark = request.target.find('?'); mark != std::string::npos) {
    httplib::detail::parse_query_text(request.target.substr(mark + 1), parameters);
  }
  return {parameters.begin(), parameters.end()};
}

NamedValues headers_of(const httplib::Request& request) {
  NamedValues headers;
  for (const auto& [name, value] : request.headers) {
    headers.emplace(lower_case(name), request.get_header_value(name));
  }
  return headers;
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

class HttpServer::Listener {
 public:
  explicit Listener(HttpOptions options) : options_(std::move(options)) {
    configure();
    errno = 0;
    port_ = options_.port == 0 ? server_.bind_to_any_port(options_.host) : options_.port;
    if (port_ < 0 || (options_.port != 0 && !server_.bind_to_port(options_.host, port_))) {
      fail_to_listen(options_, errno);
    }
    thread_ = std::thread([this] { server_.listen_after_bind(); });
    server_.wait_until_ready();
  }

  ~Listener() {
    stopping_ = true;
    server_.stop();
    thread_.join();
  }

  std::string url() const {
    const std::string& host = options_.host;
    const std::string local = host == "0.0.0.0" ? "127.0.0.1" : host == "::" ? "::1" : host;
    const bool is_ipv6 = local.find(':') != std::string::npos;
    return fmt::format("http://{}:{}", is_ipv6 ? "[" + local + "]" : local, port_);
  }

  void open(std::vector<Route> routes) {
    routes_ = std::move(routes);
    open_ = true;
  }

 private:
  void configure() {
    using Outcome = httplib::Server::HandlerResponse;
    server_.new_task_queue = [] { return new ThreadPerConnection; };
    // With httplib's default, SO_REUSEPORT, a second server would silently share a busy port.
    server_.set_socket_options([](socket_t socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    server_.set_tcp_nodelay(true);
    server_.set_read_timeout(options_.timeout);
    server_.set_write_timeout(options_.timeout);
    server_.set_error_handler(
        [this](const auto& request, auto& response) { explain(request, response); });
    server_.set_pre_routing_handler([this](const auto& request, auto& response) {
      const std::optional<Failure> refusal = screen(request);
      if (!refusal) {
        return Outcome::Unhandled;
      }
      deliver(word(request, *refusal), response);
      return Outcome::Handled;
    });
    const httplib::Server::Handler handle = [this](const auto& request, auto& response) {
      deliver(answer(request), response);
    };
    server_.Get(".*", handle).Post(".*", handle);
  }

  const Route* find_route(const httplib::Request& request) const {
    const std::string method = request.method == "HEAD" ? "GET" : request.method;
    const auto route = std::ranges::find_if(routes_, [&](const Route& each) {
      return each.method == method && has_path(each, request.path);
    });
    return route == routes_.end() ? nullptr : &*route;
  }

  RouteResponse word(const httplib::Request& request, const Failure& failure) const {
    if (open_) {
      for (const Route& route : routes_) {
        if (route.word_failure && has_path(route, request.path)) {
          return route.word_failure(failure);
        }
      }
    }
    return error_response(failure);
  }

  // Words the errors that httplib finds by itself.
  void explain(const httplib::Request& request, httplib::Response& response) const {
    if (response.body.empty()) {
      const std::string message =
          response.status == 413
              ? fmt::format("the body is larger than {} MiB; send less", kLargestBody / kMiB)
              : fmt::format("{}; send well-formed HTTP", httplib::status_message(response.status));
      deliver(word(request, {response.status, message}), response);
    }
  }

  // What can be refused before the body is read.
  std::optional<Failure> screen(const httplib::Request& request) const {
    const bool is_public = request.path == "/health" || request.path == "/v1/health";
    if (!is_public && !is_authorised(options_.api_keys, request.get_header_value("Authorization"),
                                     request.get_header_value("X-Api-Key"))) {
      return Failure{401, "the API key is missing or wrong; send 'Authorization: Bearer KEY'"};
    }
    if (!open_) {
      return Failure{503, "Loading model; try again when /health answers 200"};
    }
    if (find_route(request) != nullptr) {
      return std::nullopt;
    }
    const auto other = std::ranges::find_if(
        routes_, [&](const Route& each) { return has_path(each, request.path); });
    if (other != routes_.end()) {
      return Failure{405, fmt::format("use {} for {}", other->method, request.path)};
    }
    return Failure{
        404, fmt::format("there is no route {}; chat is at /v1/chat/completions", request.path)};
  }

  RouteResponse answer(const httplib::Request& request) const {
    try {
      const Route& route = *find_route(request);
      return route.handle(
          {request.body,
           [this, closed = request.is_connection_closed] { return stopping_ || closed(); },
           route.path.ends_with('*') ? request.path.substr(route.path.size() - 1) : "",
           query_of(request), headers_of(request)});
    } catch (const std::exception&) {
      return word(request, describe_failure(std::current_exception()));
    }
  }

  HttpOptions options_;
  int port_ = 0;
  std::vector<Route> routes_;  // Read only once open_ is set.
  std::atomic<bool> open_ = false;
  std::atomic<bool> stopping_ = false;
  httplib::Server server_;
  std::thread thread_;
};

HttpServer::HttpServer(HttpOptions options)
    : listener_(std::make_unique<Listener>(std::move(options))) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const {
  return listener_->url();
}

void HttpServer::serve(std::vector<Route> routes, const std::function<void()>& meanwhile) {
  // The routes borrow from the caller, so the connections must end even if `meanwhile` throws.
  const std::unique_ptr<Listener> listener = std::move(listener_);
  listener->open(std::move(routes));
  meanwhile();
}

}  // namespace cairn
