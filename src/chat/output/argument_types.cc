#include "chat/output/argument_types.h"

#include <nlohmann/json.hpp>

#include <set>
#include <vector>

#include "chat/chat_json.h"
#include "text/grammar/schema.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

// In schemas, keys and values looked at. Every argument may refer to one large schema.
constexpr std::size_t kMostTypeWork = std::size_t{1} << 20;
constexpr std::size_t kKeysPerTypeWork = 8;

class TypeFinder {
 public:
  explicit TypeFinder(const Json& document) : document_(&document) {}

  // `schema` and every schema that it refers to or combines, each once. Only itself once the work
  // is spent.
  std::vector<const Json*> alternatives(const Json& schema) {
    std::vector<const Json*> found = {&schema};
    std::set<const Json*> seen = {&schema, nullptr};
    const auto add = [&](const Json* other) {
      ++work_;
      if (seen.insert(other).second) {
        found.push_back(other);
      }
    };
    for (std::size_t next = 0; next < found.size();) {
      if (work_ > kMostTypeWork) {
        return {&schema};
      }
      const Json& current = *found[next++];
      work_ += current.size();
      add(referred_schema(current));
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

  ArgumentTypes types_of(const Json& schema) {
    std::set<std::string_view> names;
    for (const Json* alternative : alternatives(schema)) {
      add_type_names(*alternative, names);
    }
    if (names.empty()) {
      return {};
    }
    return {names.contains("string"),  names.contains("number") || names.contains("integer"),
            names.contains("boolean"), names.contains("null"),
            names.contains("array"),   names.contains("object")};
  }

 private:
  const Json* referred_schema(const Json& schema) {
    const auto reference = schema.find("$ref");
    if (reference == schema.end() || !reference->is_string()) {
      return nullptr;
    }
    const auto& target = reference->get_ref<const std::string&>();
    work_ += target.size();
    const std::optional<std::string> pointer = local_pointer(target);
    if (!pointer) {
      return nullptr;
    }
    const Json* value = document_;
    try {
      for (std::size_t begin = 0; begin < pointer->size();) {
        const std::size_t end = pointer->find('/', begin + 1);
        work_ += value->size() / kKeysPerTypeWork;
        value = &value->at(Json::json_pointer(pointer->substr(begin, end - begin)));
        begin = end;
      }
    } catch (const Json::exception&) {
      return nullptr;  // It points nowhere.
    }
    return value;
  }

  void add_type_names(const Json& schema, std::set<std::string_view>& names) {
    if (schema.contains("type")) {
      for (const Json& type : schema.at("type")) {  // A lone string iterates as itself.
        ++work_;
        if (type.is_string()) {
          names.insert(type.get_ref<const std::string&>());
        }
      }
    } else if (schema.contains("enum")) {
      for (const Json& value : schema.at("enum")) {
        ++work_;
        names.insert(value.type_name());
      }
    } else if (schema.contains("const")) {
      names.insert(schema.at("const").type_name());
    }
  }

  const Json* document_;
  std::size_t work_ = 0;
};

}  // namespace

std::map<std::string, ArgumentTypes> types_of_arguments(std::string_view parameters) {
  const Json document = parse_json_or_null(parameters);
  TypeFinder finder(document);
  std::map<std::string, ArgumentTypes> types;
  for (const Json* alternative : finder.alternatives(document)) {
    if (alternative->contains("properties")) {
      for (const auto& [name, schema] : alternative->at("properties").items()) {
        types.emplace(name, finder.types_of(schema));
      }
    }
  }
  return types;
}

}  // namespace cairn
