#include "cli/cache_plan.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>
#include <span>
#include <vector>

#include "base/ascii.h"
#include "base/atomic_file.h"
#include "base/error.h"
#include "cli/cache_flags.h"
#include "cli/tail_request.h"
#include "cli/text_file.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "cairn-cache-plan";
constexpr std::size_t kVersion = 1;
constexpr int kDeepest = 64;

// The parser alone would keep the last of two fields of one name.
Json parse_json(const std::string& text) {
  std::vector<std::set<std::string>> names;
  bool in_notes = false;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > kDeepest) {
      fail(ErrorCode::kInvalidArgument, "it is nested more than {} deep", kDeepest);
    }
    if (event == Json::parse_event_t::object_start) {
      names.emplace_back();
    } else if (event == Json::parse_event_t::object_end) {
      names.pop_back();
    } else if (event == Json::parse_event_t::key) {
      const std::string name = lower_case(parsed.get<std::string>());
      in_notes = depth == 1 ? name == "notes" : in_notes;
      if (!in_notes && !names.back().insert(name).second) {
        fail(ErrorCode::kInvalidArgument, "the field {:?} is given twice", name);
      }
    }
    return true;
  };
  try {
    return Json::parse(text, check);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    fail(ErrorCode::kInvalidArgument, "it is not JSON: {}", what.substr(what.find(' ') + 1));
  }
}

const Json* find_field(const Json& object, std::string_view name) {
  if (!object.is_object()) {
    fail(ErrorCode::kInvalidArgument, "expected an object, got {:.40}", object.dump());
  }
  for (auto field = object.begin(); field != object.end(); ++field) {
    if (lower_case(field.key()) == name) {
      return &*field;
    }
  }
  return nullptr;
}

void refuse_other_fields(const Json& object, const std::vector<std::string_view>& known) {
  for (auto field = object.begin(); object.is_object() && field != object.end(); ++field) {
    if (std::ranges::count(known, lower_case(field.key())) == 0) {
      fail(ErrorCode::kInvalidArgument, "unknown field {:?}; the fields are {}", field.key(),
           fmt::join(known, ", "));
    }
  }
}

// Puts `place` before the message of what `read` throws.
template <class Read>
auto within(std::string_view place, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", place, error.what());
  }
}

template <class Value>
std::optional<Value> read_optional(const Json& object, std::string_view name,
                                   Value (*convert)(const Json&)) {
  const Json* field = find_field(object, name);
  if (field == nullptr) {
    return std::nullopt;
  }
  return within(name, [&] { return convert(*field); });
}

template <class Value>
Value read_required(const Json& object, std::string_view name, Value (*convert)(const Json&)) {
  std::optional<Value> value = read_optional(object, name, convert);
  if (!value) {
    fail(ErrorCode::kInvalidArgument, "the field {:?} is missing", name);
  }
  return *std::move(value);
}

void expect(bool holds, std::string_view wanted, const Json& value) {
  if (!holds) {
    fail(ErrorCode::kInvalidArgument, "expected {}, got {:.40}", wanted, value.dump());
  }
}

std::string to_word(const Json& value) {
  expect(value.is_string(), "a string", value);
  return lower_case(value.get<std::string>());
}

std::size_t to_count(const Json& value) {
  expect(value.is_number_unsigned() && value.get<std::size_t>() <= kLongestTail,
         fmt::format("a whole number from 0 to {}", kLongestTail), value);
  return value.get<std::size_t>();
}

bool to_switch(const Json& value) {
  expect(value.is_boolean(), "true or false", value);
  return value.get<bool>();
}

CacheType to_type(const Json& value) {
  return parse_cache_type(to_word(value));
}

CacheType to_tail_type(const Json& value) {
  return parse_tail_type(to_word(value));
}

KvarnEncoder to_encoder(const Json& value) {
  const std::string name = to_word(value);
  expect(name == "refit" || name == "published", "refit or published", value);
  return name == "refit" ? KvarnEncoder::kRefit : KvarnEncoder::kPublished;
}

std::vector<LayerTypes> to_layers(const Json& value) {
  expect(value.is_array() && !value.empty(), "a list of at least one layer", value);
  std::vector<LayerTypes> layers;
  for (const Json& layer : value) {
    layers.push_back(within(fmt::format("entry {}", layers.size() + 1), [&] {
      refuse_other_fields(layer, {"keys", "values"});
      return LayerTypes{read_required(layer, "keys", to_type),
                        read_required(layer, "values", to_type)};
    }));
  }
  return layers;
}

CacheSettings to_settings(const Json& plan) {
  if (read_optional(plan, "format", to_word) != kFormat) {
    fail(ErrorCode::kInvalidArgument,
         "its \"format\" is not {:?}; give a file that 'cairn tune' wrote", kFormat);
  }
  // A newer version may have other fields, so it is recognised before they are.
  const std::size_t version = read_optional(plan, "version", to_count).value_or(kVersion);
  if (version != kVersion) {
    fail(ErrorCode::kUnsupported,
         "it has version {}, and this Cairn reads version {}; update Cairn or tune again", version,
         kVersion);
  }
  refuse_other_fields(plan, {"format", "version", "layers", "tail_tokens", "window_tail_tokens",
                             "tail_type", "sink", "encoder", "notes"});
  read_required(plan, "version", to_count);
  return {.layers = read_required(plan, "layers", to_layers),
          .tail_tokens = read_optional(plan, "tail_tokens", to_count).value_or(0),
          .tail_type = read_optional(plan, "tail_type", to_tail_type),
          .sink = read_optional(plan, "sink", to_switch).value_or(false),
          .encoder = read_optional(plan, "encoder", to_encoder).value_or(KvarnEncoder::kRefit),
          .window_tail_tokens = read_optional(plan, "window_tail_tokens", to_count)};
}

}  // namespace

CacheSettings read_cache_plan(const std::string& path) {
  const std::string text = read_text_file(path);
  return within(path, [&] { return to_settings(parse_json(text)); });
}

void write_cache_plan(const std::string& path, const CacheSettings& settings, const Json& notes) {
  Json plan = {{"format", kFormat}, {"version", kVersion}, {"layers", Json::array()}};
  for (const LayerTypes& types : settings.layers) {
    plan["layers"].push_back(
        {{"keys", describe(types.keys).name}, {"values", describe(types.values).name}});
  }
  plan["tail_tokens"] = settings.tail_tokens;
  if (settings.window_tail_tokens) {
    plan["window_tail_tokens"] = *settings.window_tail_tokens;
  }
  if (settings.tail_type) {
    plan["tail_type"] = describe(*settings.tail_type).name;
  }
  if (settings.sink) {
    plan["sink"] = true;
  }
  if (settings.encoder == KvarnEncoder::kPublished) {
    plan["encoder"] = "published";
  }
  if (!notes.is_null()) {
    plan["notes"] = notes;
  }
  const std::string text = plan.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

}  // namespace cairn
