#include "server/request_fields.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "base/error.h"
#include "server/reasoning_fields.h"

namespace cairn {
namespace {

// Each is searched for after every token, on the thread that all requests share.
constexpr std::size_t kMostStrings = 256;
// The cache keeps each salt, outside its budget.
constexpr std::size_t kLongestSalt = 1024;

// A field that asks for something Cairn lacks, unless it is null, false, empty or harmless.
struct LackingField {
  std::string_view name;
  std::string_view feature;
  std::array<std::string_view, 2> harmless = {};  // As JSON text.
};

constexpr auto kLackingFields = std::to_array<LackingField>({
    {"tools", "tool calls"},
    {"functions", "the older form of tool calls"},
    {"tool_choice", "tool calls", {R"("none")", R"("auto")"}},
    {"function_call", "the older form of tool calls", {R"("none")", R"("auto")"}},
    {"grammar_lazy", "lazy grammars"},
    {"n", "several choices", {"1"}},
    {"n_cmpl", "several choices", {"1"}},
    {"best_of", "the best of several answers", {"1"}},
    {"echo", "echoing the prompt"},
    {"suffix", "filling in the middle"},
    {"modalities", "output other than text", {R"(["text"])"}},
    {"audio", "audio"},
    {"image_data", "images"},
    {"lora", "LoRA adapters"},
    {"post_sampling_probs", "probabilities after sampling"},
    {"n_indent", "stopping by indentation", {"0"}},
    {"t_max_predict_ms", "a time limit", {"0", "-1"}},
    {"response_fields", "choosing the response's fields"},
    {"reasoning_format", "separating the reasoning", {R"("none")"}},
});

[[noreturn]] void refuse(std::string_view name, std::string_view feature) {
  fail(ErrorCode::kUnsupported, "'{}' asks for {}, which this route does not support; leave it out",
       name, feature);
}

void refuse_lacking_fields(const JsonFields& fields, std::span<const std::string_view> own_fields) {
  for (const LackingField& field : kLackingFields) {
    const Json* value = fields.find(field.name);
    if (value == nullptr || value->empty() || std::ranges::count(own_fields, field.name) > 0) {
      continue;
    }
    const std::string text = json_text(*value);
    if (text != "false" && text != R"("")" && std::ranges::count(field.harmless, text) == 0) {
      refuse(field.name, field.feature);
    }
  }
  // An empty object still asks for the feature.
  if (fields.find("web_search_options") != nullptr) {
    refuse("web_search_options", "searching the web");
  }
}

// Puts the field's name before what `read` throws.
template <class Read>
void read_field(std::string_view name, const Read& read) {
  try {
    read();
  } catch (const Error& error) {
    fail(error.code(), "'{}': {}", name, error.what());
  }
}

Token read_id(const Json& value, std::string_view name, const Tokenizer& tokenizer) {
  if (!value.is_number_integer() || value.get<std::uint64_t>() >= tokenizer.size()) {
    fail_field(name, fmt::format("text, or ids from 0 to {}", tokenizer.size() - 1), value);
  }
  return value.get<Token>();
}

// `target` is an id or a text, and `amount` a number or false, which bans it.
void add_bias(const Json& target, const Json& amount, const Tokenizer& tokenizer,
              std::vector<ScoredToken>& biases) {
  if (!amount.is_number() && amount != Json(false)) {
    fail_field("logit_bias", "a number or false for each entry", amount);
  }
  constexpr double kLargest = std::numeric_limits<float>::max();
  const float bias = amount.is_number()
                         ? static_cast<float>(std::clamp(amount.get<double>(), -kLargest, kLargest))
                         : -std::numeric_limits<float>::infinity();
  if (!target.is_string()) {
    biases.push_back({read_id(target, "logit_bias", tokenizer), bias});
    return;
  }
  for (const Token token : tokenizer.encode(MarkedText::from_request(target.get<std::string>()))) {
    biases.push_back({token, bias});
  }
}

// JSON's keys are strings, so there a number stands for an id.
Json id_or_text(const std::string& key) {
  std::int64_t id = 0;
  const char* end = key.data() + key.size();
  const auto result = std::from_chars(key.data(), end, id);
  return result.ec == std::errc() && result.ptr == end ? Json(id) : Json(key);
}

std::vector<ScoredToken> read_logit_bias(const Json& value, const Tokenizer& tokenizer) {
  std::vector<ScoredToken> biases;
  for (auto entry = value.begin(); entry != value.end(); ++entry) {
    if (value.is_object()) {
      add_bias(id_or_text(entry.key()), *entry, tokenizer, biases);
    } else if (entry->is_array() && entry->size() == 2) {
      add_bias(entry->front(), entry->back(), tokenizer, biases);
    } else {
      fail_field("logit_bias", "an object or a list of pairs", value);
    }
  }
  return biases;
}

void read_strings(const JsonFields& fields, std::string_view name,
                  std::vector<std::string>& target) {
  target = fields.texts(name).value_or(target);
  if (target.size() > kMostStrings) {
    fail(ErrorCode::kInvalidArgument, "'{}' has {} strings; send at most {}", name, target.size(),
         kMostStrings);
  }
}

void read_stages(const JsonFields& fields, std::vector<SamplerStage>& stages) {
  const std::optional<std::vector<std::string>> names = fields.texts("samplers");
  if (!names) {
    return;
  }
  read_field("samplers", [&] {
    if (fields.required("samplers").is_string()) {
      stages = stages_lettered(names->front());
    } else {
      stages.resize(names->size());
      std::ranges::transform(*names, stages.begin(), stage_named);
    }
  });
}

// Null for plain text. OpenAI nests the schema, and llama-server also takes it beside the type.
const Json* schema_of_format(const Json& format) {
  static const Json any_object = {{"type", "object"}};
  const JsonFields fields(format);
  const std::string type = fields.text("type").value_or("text");
  if (type == "text") {
    return nullptr;
  }
  if (type != "json_object" && type != "json_schema") {
    fail_field("type", "text, json_object or json_schema", type);
  }
  const Json* nested = fields.object("json_schema");
  const Json* schema = (nested != nullptr ? JsonFields(*nested) : fields).find("schema");
  return schema != nullptr ? schema : &any_object;
}

void read_constraint(const JsonFields& fields, SamplingOptions& options) {
  const Json* schema = find_schema(fields);
  const std::string_view name = fields.find("json_schema") ? "json_schema" : "response_format";
  const std::optional<std::string> grammar = fields.text("grammar");
  if (schema != nullptr && grammar && !grammar->empty()) {
    fail(ErrorCode::kInvalidArgument, "'grammar' and '{}' both shape the answer; send one", name);
  }
  if (schema != nullptr) {
    read_field(name, [&] { options.set_json_schema(*schema); });
  } else if (grammar) {
    options.set_grammar(*grammar);
  }
}

void read_sampling(const JsonFields& fields, const Tokenizer& tokenizer, SamplingOptions& options) {
  for (const SamplingField& field : sampling_fields()) {
    if (const std::optional<double> value = fields.number(field.name)) {
      read_field(field.name, [&] { field.set(options, *value); });
    }
  }
  // As in llama.cpp only the low 32 bits count, so -1 is the random seed.
  options.seed = static_cast<std::uint32_t>(
      fields.integer("seed", std::numeric_limits<std::int64_t>::min()).value_or(options.seed));
  options.ignore_eos = fields.boolean("ignore_eos", options.ignore_eos);
  read_constraint(fields, options);
  read_strings(fields, "dry_sequence_breakers", options.dry_sequence_breakers);
  read_stages(fields, options.stages);
  if (const Json* bias = fields.find("logit_bias")) {
    options.logit_bias = read_logit_bias(*bias, tokenizer);
  }
}

// llama-server's name has a dot in it, and some clients nest it there. -1 sets no limit.
void read_most_drafts(const JsonFields& fields, Request& request) {
  std::optional<std::int64_t> most = fields.integer("speculative.n_max", -1);
  if (const Json* nested = fields.object("speculative"); nested != nullptr && !most) {
    read_field("speculative", [&] { most = JsonFields(*nested).integer("n_max", -1); });
  }
  if (const std::int64_t limit = most.value_or(-1); limit >= 0) {
    request.most_drafts = static_cast<std::size_t>(limit);
  }
}

}  // namespace

const Json* find_schema(const JsonFields& fields) {
  const Json* schema = fields.find("json_schema");
  if (const Json* format = fields.object("response_format"); format && schema == nullptr) {
    read_field("response_format", [&] { schema = schema_of_format(*format); });
  }
  return schema;
}

void read_cache_fields(const JsonFields& fields, Request& request) {
  request.cache.enabled = fields.boolean("cache_prompt", request.cache.enabled);
  request.cache.salt = fields.text("cache_salt").value_or("");
  if (request.cache.salt.size() > kLongestSalt) {
    fail(ErrorCode::kInvalidArgument, "'cache_salt' has {} bytes; send at most {}",
         request.cache.salt.size(), kLongestSalt);
  }
  if (const std::int64_t slot = fields.integer("id_slot", -1).value_or(-1); slot >= 0) {
    request.slot = static_cast<std::size_t>(slot);
  }
}

Request read_request(const JsonFields& fields, Request defaults, const Tokenizer& tokenizer,
                     std::span<const std::string_view> own_fields) {
  refuse_lacking_fields(fields, own_fields);
  Request request = std::move(defaults);
  read_sampling(fields, tokenizer, request.sampling);
  read_strings(fields, "stop", request.stop_strings);
  read_cache_fields(fields, request);
  read_reasoning_fields(fields, request.reasoning);
  read_most_drafts(fields, request);
  // The later name wins.
  for (const std::string_view name : {"max_tokens", "max_completion_tokens", "n_predict"}) {
    if (const std::int64_t limit = fields.integer(name, -2).value_or(-1); limit >= 0) {
      request.max_tokens = static_cast<std::size_t>(limit);
    }
  }
  if (const std::int64_t count = fields.integer("n_probs", 0, kMostTopLogprobs).value_or(0)) {
    request.top_logprobs = static_cast<std::size_t>(count);
  }
  return request;
}

std::vector<Token> read_tokens(const JsonFields& fields, std::string_view name,
                               const Tokenizer& tokenizer, TokenReading reading) {
  const Json* value = &fields.required(name);
  if (value->is_array() && value->size() == 1 && value->front().is_array()) {
    value = &value->front();  // A batch of one.
  }
  if (!value->is_string() && !value->is_array()) {
    fail_field(name, "a string or a list of ids", *value);
  }
  if (name == "prompt" && value->size() > 1 &&
      std::none_of(value->begin(), value->end(), [](auto& part) { return part.is_number(); })) {
    fail(ErrorCode::kUnsupported, "'prompt' lists several prompts; send each in its own request");
  }
  std::vector<Token> tokens;
  for (const Json& part : *value) {  // Iterating over a lone string visits it.
    if (!part.is_string()) {
      tokens.push_back(read_id(part, name, tokenizer));
      continue;
    }
    MarkedText text;
    text.append(part.get_ref<const std::string&>(), reading.parse_control);
    std::vector<Token> more =
        reading.add_bos && tokens.empty() ? tokenizer.encode_prompt(text) : tokenizer.encode(text);
    if (tokens.empty()) {
      tokens = std::move(more);
    } else {
      tokens.insert(tokens.end(), more.begin(), more.end());
    }
  }
  return tokens;
}

}  // namespace cairn
