#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "base/signals.h"
#include "cli/commands.h"
#include "cli/foreign_flags.h"
#include "cli/heap_trimmer.h"
#include "cli/http_flags.h"
#include "cli/model_catalogue.h"
#include "cli/output_files.h"
#include "cli/served_model.h"
#include "server/http_server.h"
#include "server/router.h"
#include "server/trace_recorder.h"
#include "text/printable.h"

namespace cairn {
namespace {

// The settings that belong to the process and not to a model.
struct ServeOptions {
  HttpOptions http;
  std::optional<std::string> trace_path;
  RouterOptions router;
};

void add_server_flags(Flags& flags, ServeOptions& options) {
  add_http_flags(flags, options.http);
  flags.add({"--record-trace", "Append each generating request to a file, for 'cairn replay'",
             "LLAMA_ARG_RECORD_TRACE"},
            kOutputFile, [&](const std::string& path) { options.trace_path = path; });
  add_foreign_server_flags(flags);
}

// `model_field` is what a request needs to choose a model, if it has to.
void print_what_to_try(const std::string& name, const std::string& model_field,
                       const std::string& url, const HttpOptions& http, bool has_disk_tier) {
  fmt::print(R"(Serving {0} at {1}

{4}
  curl {1}/v1/chat/completions{2} \
    -d '{{{3}"messages": [{{"role": "user", "content": "What is a cairn?"}}], "max_tokens": 100}}'

or give an OpenAI client the base URL {1}/v1. Ctrl-C stops the server.
)",
             printable(name), url, http.api_keys.empty() ? "" : " -H 'Authorization: Bearer KEY'",
             model_field,
             http.web_page ? "Open that address in a browser to chat, or try:" : "Try:");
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
  const HeapTrimmer trimmer;
  HttpServer server(options.http);

  const WrapRoutes wrap = [&](std::vector<Route>& routes) {
    if (recorder) {
      recorder->wrap(routes);
    }
  };
  std::optional<StopSignal> stop;  // It outlives the models, which write their states as they go.
  const auto serve = [&](std::vector<Route> routes, const std::string& name,
                         const std::string& model_field) {
    stop.emplace({Signal::kInterrupt, Signal::kTerminate});
    stop->tolerate(Signal::kTerminate);
    const std::string url = server.url();
    server.serve(std::move(routes), [&] {
      print_what_to_try(name, model_field, url, options.http, model_options.disk.has_tier());
      if (stop->wait() == Signal::kTerminate) {
        server.drain([&] { return stop->take(); });
      }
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
