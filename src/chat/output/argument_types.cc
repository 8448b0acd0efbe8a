#include "chat/output/argument_types.h"

#include <nlohmann/json.hpp>

#include <set>
#include <vector>

#include "chat/chat_json.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

const Json* referred_schema(const Json& schema, const Json& document) {
  const auto reference = schema.find("$ref");
  if (reference == schema.end() || !reference->is_string()) {
    return nullptr;
  }
  try {
    return &document.at(Json::json_pointer(reference->get<std::string>().substr(1)));
  } catch (const std::exception&) {
    return nullptr;  // It points nowhere, or outside the document.
  }
}

// `schema` and every schema that it refers to or combines, each once.
std::vector<const Json*> alternatives(const Json& schema, const Json& document) {
  std::vector<const Json*> found = {&schema};
  std::set<const Json*> seen = {&schema, nullptr};
  const auto add = [&](const Json* other) {
    if (seen.insert(other).second) {
      found.push_back(other);
    }
  };
  for (std::size_t next = 0; next < found.size();) {
    const Json& current = *found[next++];
    add(referred_schema(current, document));
    for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
      if (current.contains(keyword)) {
        for (const Json& other : current.at(keyword)) {
          add(&other);
        }
      }
    }
  }
  return found;
}

void add_type_names(const Json& schema, std::set<std::string>& names) {
  if (schema.contains("type")) {
    for (const Json& type : schema.at("type")) {  // A lone string iterates as itself.
      if (type.is_string()) {
        names.insert(type == "integer" ? "number" : type.get<std::string>());
      }
    }
  } else if (schema.contains("enum")) {
    for (const Json& value : schema.at("enum")) {
      names.insert(value.type_name());
    }
  } else if (schema.contains("const")) {
    names.insert(schema.at("const").type_name());
  }
}

}  // namespace

ArgumentTypes types_of(const Json& schema, const Json& document) {
  std::set<std::string> names;
  for (const Json* alternative : alternatives(schema, document)) {
    add_type_names(*alternative, names);
  }
  if (names.empty()) {
    return {};
  }
  return {names.contains("string"), names.contains("number"), names.contains("boolean"),
          names.contains("null"),   names.contains("array"),  names.contains("object")};
}

std::map<std::string, ArgumentTypes> types_of_arguments(std::string_view parameters) {
  const Json document = parse_json_or_null(parameters);
  std::map<std::string, ArgumentTypes> types;
  for (const Json* alternative : alternatives(document, document)) {
    if (alternative->contains("properties")) {
      for (const auto& [name, schema] : alternative->at("properties").items()) {
        types.emplace(name, types_of(schema, document));
      }
    }
  }
  return types;
}

}  // namespace cairn
