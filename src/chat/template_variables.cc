#include "chat/template_variables.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "base/error.h"
#include "chat/chat_json.h"

namespace cairn {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::reject;
using jinja::Value;
using Json = nlohmann::ordered_json;
using Kind = Value::Kind;

static_assert(kMaxJsonNesting <= jinja::kMaxNesting / 2);

// Some templates spell a control token as '<|' + role + '|>'. A request may pick one of these
// roles anyway, so they count as template text. Any other role stays request text.
constexpr std::array<std::string_view, 5> kStandardRoles = {"system", "developer", "user",
                                                            "assistant", "tool"};

Value request_string(const std::string& text, std::optional<Origin> origin) {
  MarkedText marked = MarkedText::from_request(text);
  if (origin) {
    marked.attribute(0, *origin);
  }
  return Value::string(std::move(marked));
}

Value from_json(const Json& json, std::optional<Origin> origin, int nesting = 0) {
  if (nesting > kMaxJsonNesting) {
    reject("messages, tools and template arguments may nest at most {} levels deep",
           kMaxJsonNesting);
  }
  if (json.is_array()) {
    List items;
    items.reserve(json.size());
    for (const Json& item : json) {
      items.push_back(from_json(item, origin, nesting + 1));
    }
    return Value::list(std::move(items));
  }
  if (json.is_object()) {
    auto dict = std::make_shared<Dict>();
    for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
      dict->set(request_string(key, origin), from_json(item, origin, nesting + 1));
    }
    return Value::dict(std::move(dict));
  }
  if (json.is_string()) {
    return request_string(json.get_ref<const std::string&>(), origin);
  }
  if (json.is_number_integer()) {
    return json.is_number_unsigned() ? Value::integer(json.get<std::uint64_t>())
                                     : Value::integer(json.get<std::int64_t>());
  }
  if (json.is_number()) {
    return Value::real(json.get<double>());
  }
  return json.is_boolean() ? Value::boolean(json.get<bool>()) : Value::none();
}

// None when `object` is no dict or lacks the field.
Value field(const Value& object, std::string_view name) {
  const Value* found = object.is(Kind::kDict) ? object.entries().find(Value::plain(name)) : nullptr;
  return found != nullptr ? *found : Value::none();
}

Value with_field(const Value& object, std::string_view name, Value value) {
  auto dict = std::make_shared<Dict>();
  for (const auto& [key, item] : object.entries()) {
    dict->set(key, item);
  }
  dict->set(Value::plain(name), std::move(value));
  return Value::dict(std::move(dict));
}

Value read_role(const Value& role, const std::string& place, TemplateDialect dialect) {
  if (!role.is_string() || !role.truthy()) {
    reject("{}.role must be a string such as \"user\"", place);
  }
  const bool renamed = role.str() == "developer" && !dialect.knows_developer_role;
  if (!is_standard_role(role.str())) {
    return role;
  }
  return Value::string(MarkedText::from_template(renamed ? "system" : role.str()));
}

Value read_content(const Value& content, const std::string& place, std::int32_t message) {
  if (content.is_string() || content.is_none()) {
    return request_string(content.is_none() ? "" : content.str(), Origin{message, 0});
  }
  if (!content.is(Kind::kList)) {
    reject("{}.content must be a string, null or an array of text parts", place);
  }
  MarkedText joined;
  for (std::size_t index = 0; index < content.items().size(); ++index) {
    const Value type = field(content.items()[index], "type");
    const bool is_refusal = type.is_string() && type.str() == "refusal";
    if (type.is_string() && type.str() != "text" && !is_refusal) {
      fail(ErrorCode::kUnsupported, "{}.content[{}] has the type {:?}; send text only", place,
           index, type.str().substr(0, 40));
    }
    const Value text = field(content.items()[index], is_refusal ? "refusal" : "text");
    if (!text.is_string()) {
      reject(R"({}.content[{}] must look like {{"type": "text", "text": "..."}})", place, index);
    }
    append_content_part(joined, text.str(), {message, static_cast<std::int32_t>(index)});
  }
  return Value::string(std::move(joined));
}

Value read_tool_calls(const Value& calls, const std::string& place, std::int32_t message,
                      TemplateDialect dialect) {
  if (!calls.is(Kind::kList)) {
    reject("{}.tool_calls must be an array", place);
  }
  List result;
  for (const Value& call : calls.items()) {
    const Value function = field(call, "function");
    if (!field(function, "name").is_string()) {
      reject("{}.tool_calls[{}].function.name must be a string", place, result.size());
    }
    Value arguments = field(function, "arguments");
    if (arguments.is_none()) {
      arguments = Value::plain("{}");
    }
    if (arguments.is_string() && !dialect.arguments_as_text) {
      arguments = from_json(lenient_arguments(arguments.str()), Origin{message});
    }
    result.push_back(with_field(call, "function", with_field(function, "arguments", arguments)));
  }
  return Value::list(std::move(result));
}

Value read_results(const MessageMarks& marks) {
  List results;
  for (const EmbeddedResult& result : marks.results) {
    auto dict = std::make_shared<Dict>();
    dict->set(Value::plain("name"), request_string(result.tool, std::nullopt));
    dict->set(Value::plain("response"), Value::string(result.content));
    results.push_back(Value::dict(std::move(dict)));
  }
  return Value::list(std::move(results));
}

Value read_message(const ChatInput& input, std::size_t position, TemplateDialect dialect) {
  const MessageMarks* marks = input.marks.empty() ? nullptr : &input.marks[position];
  const std::int32_t index = marks != nullptr ? marks->index : static_cast<std::int32_t>(position);
  const std::string place = fmt::format("messages[{}]", index);
  const Value message = from_json(input.messages[position], Origin{index});
  if (!message.is(Kind::kDict)) {
    reject("{} must be an object with a role and content", place);
  }
  auto result = std::make_shared<Dict>();
  result->frame = Origin{index, Origin::kFrame};
  result->set(Value::plain("role"), read_role(field(message, "role"), place, dialect));
  result->set(Value::plain("content"), marks != nullptr
                                           ? Value::string(marks->content)
                                           : read_content(field(message, "content"), place, index));
  if (marks != nullptr && !marks->results.empty()) {
    result->set(Value::plain("tool_responses"), read_results(*marks));
  }
  // Clients send null or [] for what a message lacks, but templates ask whether the key is there.
  for (const auto& [key, value] : message.entries()) {
    if (value.is_none() || result->find(key) != nullptr) {
      continue;
    }
    if (key.str() != "tool_calls") {
      result->set(key, value);
    } else if (const Value calls = read_tool_calls(value, place, index, dialect); calls.truthy()) {
      result->set(key, calls);
    }
  }
  return Value::dict(std::move(result));
}

Value read_tools(const Json* json) {
  const Value tools = json != nullptr ? from_json(*json, Origin{Origin::kTools}) : Value::none();
  const auto is_object = [](const Value& tool) { return tool.is(Kind::kDict); };
  if (!tools.is_none() &&
      !(tools.is(Kind::kList) && std::ranges::all_of(tools.items(), is_object))) {
    reject("tools must be an array of objects");
  }
  return tools.truthy() ? tools : Value::none();
}

void set_kwargs(const Json* json, Dict& variables) {
  if (json == nullptr || json->is_null()) {
    return;
  }
  if (!json->is_object()) {
    reject("chat_template_kwargs must be an object");
  }
  const Value kwargs = from_json(*json, std::nullopt);
  for (const auto& [name, value] : kwargs.entries()) {
    if (name.str() == "messages" || name.str() == "tools" ||
        name.str() == "add_generation_prompt") {
      reject("chat_template_kwargs cannot set '{}'; give it in the request itself", name.str());
    }
    variables.set(name, value);
  }
}

}  // namespace

bool is_standard_role(std::string_view role) {
  return std::ranges::find(kStandardRoles, role) != kStandardRoles.end();
}

bool set_template_variables(const ChatInput& input, TemplateDialect dialect, Dict& variables) {
  if (!input.messages.is_array() || input.messages.empty()) {
    reject("messages must be an array of at least one message");
  }
  List messages;
  bool has_tool_call = false;
  for (std::size_t position = 0; position < input.messages.size(); ++position) {
    messages.push_back(read_message(input, position, dialect));
    has_tool_call = has_tool_call || field(messages.back(), "tool_calls").truthy();
  }
  variables.set(Value::plain("messages"), Value::list(std::move(messages)));
  variables.set(Value::plain("tools"), read_tools(input.tools));
  variables.set(Value::plain("documents"), Value::none());
  variables.set(Value::plain("add_generation_prompt"), Value::boolean(input.add_generation_prompt));
  set_kwargs(input.kwargs, variables);
  return has_tool_call;
}

}  // namespace cairn
