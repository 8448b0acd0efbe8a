#include "cli/generation_flags.h"

#include <nlohmann/json.hpp>

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <cstdint>
#include <limits>
#include <utility>

#include "base/ascii.h"
#include "cli/foreign_flags.h"
#include "cli/reasoning_flags.h"
#include "cli/text_file.h"
#include "server/json_fields.h"
#include "text/sampler.h"

namespace cairn {
namespace {

using Change = std::function<void(Request& request, const std::string& value)>;

// Tries the change at once, so that a bad value is reported before the model loads.
Flags::Setter deferred(GenerationOptions& options, Change change) {
  return [&options, change = std::move(change)](const std::string& value) {
    Request trial;
    change(trial, value);
    options.changes.emplace_back([change, value](Request& request) { change(request, value); });
  };
}

// "15043+1.5", "15043-2" or "15043-inf".
ScoredToken parse_bias(std::string_view text) {
  const std::size_t sign = text.find_first_of("+-");
  if (sign == std::string_view::npos) {
    fail(ErrorCode::kInvalidArgument, "expected ID+BIAS or ID-BIAS, got '{}'", text);
  }
  const auto amount =
      parse_number<float>(text.substr(sign + 1), 0, std::numeric_limits<float>::infinity());
  return {parse_number<Token>(text.substr(0, sign), 0), text[sign] == '-' ? -amount : amount};
}

void add_sampling_flags(Flags& flags, GenerationOptions& options) {
  const auto add = [&](Flag flag, const char* value_name, Change change) {
    flags.add(std::move(flag), value_name, deferred(options, std::move(change)));
  };
  flags.group("Sampling (a model file may recommend other defaults)");
  add(with_variable("-n,--n-predict,--predict", "The most tokens in an answer (default: no limit)"),
      "N", [](Request& request, const std::string& value) {
        const auto limit = parse_number<std::int64_t>(value, -2);
        request.max_tokens = limit < 0 ? Request::kNoLimit : static_cast<std::size_t>(limit);
      });
  add(with_variable("-s,--seed", "The random seed (default: -1, a new one each time)"), "N",
      [](Request& request, const std::string& value) {
        request.sampling.seed = static_cast<std::uint32_t>(parse_number<std::int64_t>(value));
      });
  for (const SamplingField& field : sampling_fields()) {
    add(with_variable(field.flags, fmt::format("{} (default: {:g})", field.help, field.get({}))),
        "N", [&field](Request& request, const std::string& value) {
          field.set(request.sampling, parse_number<double>(value));
        });
  }
  flags.add(with_variable("--dry-sequence-breaker",
                          "Text that ends a repeat, or none; repeatable (default: newline : \" *)"),
            "TEXT",
            [&options, breakers = std::vector<std::string>()](const std::string& value) mutable {
              breakers.push_back(value);
              breakers.resize(value == "none" ? 0 : breakers.size());
              options.changes.emplace_back([breakers](Request& request) {
                request.sampling.dry_sequence_breakers = breakers;
              });
            });
  add(with_variable("--samplers", "The stages in order, as in 'top_k;top_p;temperature'"), "NAMES",
      [](Request& request, const std::string& value) {
        request.sampling.stages = stages_named(value);
      });
  add(with_variable("--sampler-seq,--sampling-seq", "The same, by letter (default: edskypmxt)"),
      "LETTERS", [](Request& request, const std::string& value) {
        request.sampling.stages = stages_lettered(value);
      });
  add(with_variable("-l,--logit-bias", "Add to a token's logit, as in 15043+1; repeatable"),
      "ID+BIAS", [](Request& request, const std::string& value) {
        request.sampling.logit_bias.push_back(parse_bias(value));
      });
  flags.add_switch(with_variable("--ignore-eos", "Never choose a token that ends the answer"),
                   deferred(options, [](Request& request, const std::string& value) {
                     request.sampling.ignore_eos = parse_bool(value);
                   }));
  add(with_variable("-r,--reverse-prompt", "Stop the answer before this text; repeatable"), "TEXT",
      [](Request& request, const std::string& value) { request.stop_strings.push_back(value); });
  const Flags::Setter set_grammar = deferred(
      options,
      [](Request& request, const std::string& text) { request.sampling.set_grammar(text); });
  flags.add(with_variable("--grammar", "A GBNF grammar that answers must follow"), "GBNF",
            set_grammar);
  flags.add(with_variable("--grammar-file", "The same, from a file"), "PATH",
            [set_grammar](const std::string& path) { set_grammar(read_value_file(path)); });
  const Flags::Setter set_schema = deferred(options, [](Request& request, const std::string& text) {
    request.sampling.set_json_schema(parse_json_object(text, "the schema"));
  });
  flags.add(with_variable("-j,--json-schema", "A JSON Schema that answers must follow"), "SCHEMA",
            set_schema);
  flags.add(with_variable("-jf,--json-schema-file", "The same, from a file"), "PATH",
            [set_schema](const std::string& path) { set_schema(read_value_file(path)); });
}

std::string template_source(const std::string& value) {
  if (lower_case(value) == "chatml") {
    return std::string(fallback_chat_template());
  }
  // llama.cpp's other built-in names would otherwise become the whole prompt.
  if (value.find("{{") == std::string::npos && value.find("{%") == std::string::npos) {
    fail(ErrorCode::kInvalidArgument,
         "expected a Jinja template or chatml; leave the flag out to use the model's own");
  }
  return value;
}

void add_template_flags(Flags& flags, ChatOptions& chat) {
  flags.group("Chat template (default: the model's own)");
  flags.add(with_variable("--chat-template", "A Jinja template, or chatml"), "TEMPLATE",
            [&](const std::string& value) { chat.source = template_source(value); });
  flags.add(with_variable("--chat-template-file", "A file with a Jinja template"), "PATH",
            [&](const std::string& path) { chat.source = template_source(read_text_file(path)); });
  flags.add({"--chat-template-kwargs", "More variables for the template, as a JSON object",
             "LLAMA_ARG_CHAT_TEMPLATE_KWARGS,LLAMA_CHAT_TEMPLATE_KWARGS"},
            "JSON", [&](const std::string& value) {
              parse_json_object(value, "the value");
              chat.kwargs = value;
            });
  flags.add_switch(
      with_variable("-rea,--reasoning", "on, off or auto: the template's enable_thinking"),
      [&](const std::string& value) {
        chat.thinking =
            lower_case(value) == "auto" ? std::nullopt : std::optional(parse_bool(value));
      });
}

}  // namespace

Request GenerationOptions::defaults(const Metadata& metadata, const Tokenizer& tokenizer) const {
  Request request;
  request.sampling = recommended_sampling(metadata);
  for (const auto& change : changes) {
    change(request);
  }
  // Otherwise a bad bias or grammar would start a server that fails every request.
  const Sampler trial(tokenizer, request.sampling, {}, 1);
  if (!request.sampling.unenforced_keywords.empty()) {
    spdlog::warn("not enforcing these keywords of the schema: {}",
                 request.sampling.unenforced_keywords);
  }
  return request;
}

void add_generation_flags(Flags& flags, GenerationOptions& options) {
  add_template_flags(flags, options.chat);
  add_sampling_flags(flags, options);
  add_foreign_generation_flags(flags);
  add_reasoning_flags(flags, options);
}

}  // namespace cairn
