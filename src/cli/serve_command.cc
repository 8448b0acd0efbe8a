#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/foreign_flags.h"
#include "cli/model_catalogue.h"
#include "cli/served_model.h"
#include "cli/stop_signal.h"
#include "cli/text_file.h"
#include "server/http_server.h"
#include "server/router.h"
#include "server/trace_recorder.h"

namespace cairn {
namespace {

// The settings that belong to the process and not to a model.
struct ServeOptions {
  HttpOptions http;
  std::optional<std::string> trace_path;
  RouterOptions router;
};

// A key that was meant but is blank, as from an unset shell variable, must not open the server.
void add_keys(const std::vector<std::string>& keys, HttpOptions& http) {
  if (keys.empty()) {
    fail(ErrorCode::kInvalidArgument, "it holds no key; give one, or leave the flag out");
  }
  http.api_keys.insert(http.api_keys.end(), keys.begin(), keys.end());
}

void add_server_flags(Flags& flags, ServeOptions& options) {
  HttpOptions& http = options.http;
  flags.group("Server");
  flags.add({"--host", "The address to listen on (default: 127.0.0.1)", "LLAMA_ARG_HOST"}, "HOST",
            http.host);
  flags.add({"--port", "The port; 0 takes any free one (default: 8080)", "LLAMA_ARG_PORT"}, "PORT",
            http.port, 0, 65535);
  flags.add({"--api-key", "Keys, separated by commas, of which a request needs one",
             "LLAMA_ARG_API_KEY,LLAMA_API_KEY"},
            "KEYS", [&](const std::string& value) { add_keys(split_list(value), http); });
  flags.add(
      {"--api-key-file", "A file with one key a line", "LLAMA_ARG_API_KEY_FILE"}, "PATH",
      [&](const std::string& path) { add_keys(split_list(read_text_file(path), '\n'), http); });
  flags.add({"-to,--timeout", "How long a read from or write to a client may take (default: 600)",
             "LLAMA_ARG_TIMEOUT"},
            "SECONDS", [&](const std::string& value) {
              http.timeout = std::chrono::seconds(parse_number<int>(value, 1, 1000000));
            });
  flags.add({"--record-trace", "Append each generating request to a file, for 'cairn replay'",
             "LLAMA_ARG_RECORD_TRACE"},
            "FILE", [&](const std::string& path) { options.trace_path = path; });
  add_foreign_server_flags(flags);
}

bool is_loopback(const std::string& host) {
  return host.starts_with("127.") || host == "::1" || host == "localhost";
}

// `model_field` is what a request needs to choose a model, if it has to.
void print_what_to_try(const std::string& name, const std::string& model_field,
                       const std::string& url, bool needs_key, bool has_disk_tier) {
  fmt::print(R"(Serving {0} at {1}

Try:
  curl {1}/v1/chat/completions{2} \
    -d '{{{3}"messages": [{{"role": "user", "content": "What is a cairn?"}}], "max_tokens": 100}}'

or give an OpenAI client the base URL {1}/v1. Ctrl-C stops the server.
)",
             name, url, needs_key ? " -H 'Authorization: Bearer KEY'" : "", model_field);
  if (!has_disk_tier) {
    fmt::print("To reuse prompts after a restart, add --cache-disk 20G. It stores them on disk.\n");
  }
  std::fflush(stdout);
}

}  // namespace

void run_serve(Arguments arguments) {
  ServeOptions options;
  ServedModelOptions model_options;
  Flags flags("serve", "Serve a model through OpenAI's and llama-server's HTTP APIs.",
              {"cairn serve", "cairn serve -m model.gguf -c 8192 --port 9000",
               "cairn serve -hf unsloth/Qwen3.5-0.8B-GGUF:Q4_K_M --host 0.0.0.0 --api-key secret",
               "cairn serve --models-preset models.ini --models-max 2"});
  add_server_flags(flags, options);
  add_served_model_flags(flags, model_options);
  add_router_flags(flags, options.router);
  const std::optional<Settings> command_line = flags.read(arguments);
  if (!command_line) {
    return;
  }
  flags.apply({*command_line});

  std::optional<TraceRecorder> recorder;
  if (options.trace_path) {
    recorder.emplace(*options.trace_path);
  }
  HttpServer server(options.http);
  const bool needs_key = !options.http.api_keys.empty();
  if (!needs_key && !is_loopback(options.http.host)) {
    spdlog::warn("anyone who can reach {} can use this server; set --api-key", options.http.host);
  }

  const WrapRoutes wrap = [&](std::vector<Route>& routes) {
    if (recorder) {
      recorder->wrap(routes);
    }
  };
  const auto serve = [&](std::vector<Route> routes, const std::string& name,
                         const std::string& model_field) {
    StopSignal stop({SIGINT, SIGTERM});
    const std::string url = server.url();
    server.serve(std::move(routes), [&] {
      print_what_to_try(name, model_field, url, needs_key, model_options.disk.has_tier());
      stop.wait();
      spdlog::info("stopping");
    });
  };

  if (options.router.is_on()) {
    Router router([&] { return read_catalogue(options.router, flags, *command_line, wrap); },
                  {options.router.most_models, bytes_for_models(model_options.model.memory_budget)},
                  options.router.autoload);
    serve(router.routes(), fmt::to_string(router.names()), R"("model": "NAME", )");
  } else {
    const ServedModel model(model_options);
    std::vector<Route> routes = model.routes();
    wrap(routes);
    serve(std::move(routes), model.service().model_name, "");
  }
}

}  // namespace cairn
