// A request goes as far as its first tokens, drawn from even logits. No model runs.

#include <array>
#include <map>

#include "cli/loaded_model.h"
#include "fuzz/text/text_targets.h"
#include "server/anthropic_request.h"
#include "server/chat_request.h"
#include "server/request_fields.h"
#include "server/responses_request.h"
#include "support/generated_model.h"
#include "text/sampler.h"

namespace cairn::fuzz {
namespace {

constexpr std::size_t kSampledTokens = 2;

// A service for each form of tool call.
class FormServices {
 public:
  FormServices() : model_(tiny_model_options(folder_ / "tiny.gguf")) {
    for (const char* form : {"bare", "gemma", "json", "plain", "xml"}) {
      ChatOptions options;
      options.source = form_template(form);
      prompters_.try_emplace(form, options, model_.file.metadata(), model_.tokenizer);
    }
  }

  // The request's `model` names the form.
  Service serving(const Json& body) {
    const auto named = prompters_.find(JsonFields(body).text("model").value_or(""));
    return {.file = model_.file,
            .program = model_.program,
            .tokenizer = model_.tokenizer,
            .chat = named != prompters_.end() ? named->second : prompters_.at("json"),
            .engine = model_.engine,
            .offload = model_.offload,
            .model_name = "tiny",
            .defaults = {}};
  }

 private:
  static ModelOptions tiny_model_options(const std::filesystem::path& path) {
    write_generated_model(tiny_recipe("llama"), path);
    ModelOptions options;
    options.source.path = path;
    options.cpu.threads = 1;
    options.context = 256;
    options.fit = false;
    return options;
  }

  TemporaryFolder folder_;
  LoadedModel model_;
  std::map<std::string, ChatPrompter> prompters_;
};

Service service_for(const Json& body) {
  static FormServices services;
  return services.serving(body);
}

void start_answer(const Service& service, const Json& body, const ChatTurn& turn) {
  const Request& request = turn.request;
  const std::vector<float> logits(service.tokenizer.size());
  SamplingOptions sampling = request.sampling;
  sampling.seed = 1;  // Every run of an input must be alike.
  try {
    Sampler sampler(service.tokenizer, sampling, request.prompt,
                    request.prompt.size() + kSampledTokens);
    for (std::size_t token = 0; token < kSampledTokens; ++token) {
      sampler.sample(logits);
    }
  } catch (const Error&) {
    if (!body.contains("grammar") && !sampling.grammar.empty()) {
      ensure_valid_gbnf(sampling.grammar);
    }
    throw;
  }
}

}  // namespace

void run_chat_request(std::string_view body) {
  constexpr auto kOwnFields = std::to_array<std::string_view>({"tools", "tool_choice"});
  const Json object = parse_json_object(body);
  const JsonFields fields(object);
  const Service service = service_for(object);
  Request settings = read_request(fields, service.defaults, service.tokenizer, kOwnFields);
  start_answer(
      service, object,
      prepare_turn(service, read_chat_request(fields), std::move(settings), find_schema(fields)));
}

void run_responses_request(std::string_view body) {
  const Json object = parse_json_object(body);
  const Service service = service_for(object);
  start_answer(service, object, prepare_turn(service, read_responses_request(object).chat));
}

void run_anthropic_request(std::string_view body) {
  const Json object = parse_json_object(body);
  const Service service = service_for(object);
  start_answer(service, object, prepare_turn(service, read_anthropic_request(object)));
}

}  // namespace cairn::fuzz
