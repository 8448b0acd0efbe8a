#include "cli/decide/row_fields.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/json_member.h"

namespace cairn {
namespace {

const Json& member(const Json& object, const char* name, std::string_view parent = "") {
  const Json* value = find_in_any_case(object, name);
  if (value == nullptr) {
    fail(ErrorCode::kInvalidArgument, "'{}{}' is missing", parent, name);
  }
  return *value;
}

bool is_text(const Json& value) {
  return value.is_string() &&
         value.get_ref<const std::string&>().find_first_not_of(" \t\r\n") != std::string::npos;
}

std::string text_member(const Json& object, const char* name, std::string_view parent = "") {
  const Json& value = member(object, name, parent);
  if (!is_text(value)) {
    fail_field(std::string(parent) + name, "a string that is not blank", value);
  }
  return value.get<std::string>();
}

}  // namespace

NamedQuestion read_question(const Json& row) {
  NamedQuestion named;
  named.id = text_member(row, "id");
  named.question.instructions = {text_member(row, "question")};
  const Json& options = member(row, "options");
  if (!options.is_array() || options.size() < 2 || options.size() > kMostOptions) {
    fail_field("options", fmt::format("a list of 2 to {} options", kMostOptions), options);
  }
  for (const Json& option : options) {
    const std::string name = fmt::format("options[{}]", named.option_ids.size());
    if (!option.is_object()) {
      fail_field(name, "an object with an id and a description", option);
    }
    std::string id = text_member(option, "id", name + ".");
    if (std::ranges::count(named.option_ids, id) > 0) {
      fail(ErrorCode::kInvalidArgument, "'{}.id' repeats {:?}", name, id);
    }
    named.option_ids.push_back(std::move(id));
    named.question.options.push_back({text_member(option, "description", name + ".")});
  }
  return named;
}

const Json& read_state(const Json& row) {
  const Json& state = member(row, "state");
  if (state.is_structured() ? state.empty() : !is_text(state)) {
    fail_field("state", "a string, an object or an array that is not empty", state);
  }
  return state;
}

std::string question_text(const NamedQuestion& named) {
  Json options = Json::array();
  for (std::size_t index = 0; index < named.option_ids.size(); ++index) {
    options.push_back(
        {{"id", named.option_ids[index]}, {"description", named.question.options[index].text}});
  }
  return json_text(
      {{"id", named.id}, {"question", named.question.instructions.text}, {"options", options}});
}

}  // namespace cairn
