#include "text/grammar/schema.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "text/grammar/json_schema.h"
#include "text/grammar/rule_set.h"
#include "text/shortened_name.h"

namespace cairn {
namespace {

using Json = Schema::Json;

constexpr std::size_t kMostSchemas = 32768;
constexpr std::size_t kMostReadingWork = std::size_t{1} << 26;  // In bytes, or members searched.
constexpr std::size_t kAllocationWork = 16;
constexpr std::size_t kPatternWorkPerByte = 128;
constexpr std::size_t kFormatWork = 128 * kPatternWorkPerByte;
constexpr int kDeepestNesting = 128;

// They say nothing about which values are valid.
constexpr auto kAnnotations = std::to_array<std::string_view>(
    {"$anchor", "$comment", "$defs", "$id", "$schema", "default", "definitions", "deprecated",
     "description", "example", "examples", "id", "readOnly", "title", "writeOnly"});

constexpr auto kTypeNames = std::to_array<std::pair<std::string_view, unsigned>>({
    {"null", Schema::kNull},
    {"boolean", Schema::kBoolean},
    {"integer", Schema::kInteger},
    {"number", Schema::kNumber},
    {"string", Schema::kString},
    {"array", Schema::kArray},
    {"object", Schema::kObject},
});

void require(bool holds, const std::string& pointer, std::string_view expected) {
  if (!holds) {
    fail(ErrorCode::kInvalidArgument, "the schema is not valid: {:?} must be {}", "#" + pointer,
         expected);
  }
}

std::string percent_decoded(std::string_view text) {
  std::string bytes;
  for (std::size_t at = 0; at < text.size(); ++at) {
    std::uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    const bool is_escape = text[at] == '%' && at + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    bytes += is_escape ? static_cast<char>(byte) : text[at];
    at += is_escape ? 2 : 0;
  }
  return bytes;
}

std::uint32_t read_count(const Json& value, const std::string& pointer) {
  const double count = value.is_number() ? value.get<double>() : -1;
  require(count >= 0 && count == std::floor(count), pointer, "a whole number, 0 or more");
  return static_cast<std::uint32_t>(std::min<double>(count, Grammar::kUnbounded - 1));
}

unsigned read_types(const Json& value, const std::string& pointer) {
  constexpr std::string_view kExpected =
      "null, boolean, integer, number, string, array or object, in quotes, or a list of them";
  require(value.is_string() || value.is_array(), pointer, kExpected);
  unsigned types = 0;
  for (const Json& name : value) {  // Iterating over a lone string visits it.
    const auto* type = std::ranges::find_if(kTypeNames, [&](const auto& entry) {
      return name.is_string() && entry.first == name.get_ref<const std::string&>();
    });
    require(type != kTypeNames.end(), pointer, kExpected);
    types |= type->second;
  }
  return types;
}

class SchemaReader {
 public:
  SchemaReader(const Json& document, Pointers& unenforced, std::size_t& total_work)
      : document_(&document), unenforced_(&unenforced), total_work_(&total_work) {}

  // A queue in place of recursion, because references may form long chains.
  std::deque<Schema> read(const std::string& pointer) && {
    schema_at(pointer, pointer);
    while (!unread_.empty()) {
      const auto [value, schema] = unread_.front();
      unread_.pop_front();
      read_keywords(*value, *schema);
    }
    for (const Schema& schema : schemas_) {
      refuse_endless_reference(schema, 0);
    }
    return std::move(schemas_);
  }

 private:
  void spend(std::size_t work) {
    work_ += work;
    *total_work_ += divide_up(work, kMostReadingWork / kMostSchemaWork);
    if (work_ > kMostReadingWork || schemas_.size() > kMostSchemas) {
      fail_schema_too_large();
    }
  }

  Schema& add(const std::string& pointer) {
    spend(pointer.size() + kAllocationWork);
    Schema& schema = schemas_.emplace_back();
    schema.pointer = shortened_name(pointer);
    return schema;
  }

  std::string child_pointer(const std::string& parent, const std::string& name) {
    spend(parent.size() + name.size());
    return parent + (Json::json_pointer() / name).to_string();
  }

  const Schema* schema_of(const Json& value, const std::string& pointer) {
    require(value.is_object() || value.is_boolean(), pointer, "an object, true or false");
    Schema*& schema = known_[&value];
    if (schema == nullptr) {
      schema = &add(pointer);
      unread_.emplace_back(&value, schema);
    }
    return schema;
  }

  const Schema* schema_at(const std::string& pointer, const std::string& referrer) {
    spend(pointer.size());
    const Json* value = document_;
    try {
      for (std::size_t begin = 0; begin < pointer.size();) {
        const std::size_t end = pointer.find('/', begin + 1);
        spend(value->size());
        value = &value->at(Json::json_pointer(pointer.substr(begin, end - begin)));
        begin = end;
      }
    } catch (const Json::exception&) {
      require(false, referrer, fmt::format("a reference to a part of it, not {:?}", "#" + pointer));
    }
    return schema_of(*value, pointer);
  }

  std::vector<const Schema*> schemas_of(const Json& list, const std::string& pointer) {
    require(list.is_array(), pointer, "a list of schemas");
    std::vector<const Schema*> schemas;
    for (const Json& value : list) {
      schemas.push_back(schema_of(value, fmt::format("{}/{}", pointer, schemas.size())));
    }
    return schemas;
  }

  // 1.0 and 1 are the same value.
  void add_scalar(Schema& schema, const Json& value) {
    const double real = value.is_number_float() ? value.get<double>() : 0.5;
    const bool is_whole = real == std::floor(real) && std::abs(real) < 0x1p63;
    const Json plain = is_whole ? Json(static_cast<std::int64_t>(real)) : value;
    std::string spelling = plain.dump();
    spend(spelling.size() + kAllocationWork);
    schema.values->emplace(std::move(spelling), plain);
  }

  // The schema that allows only `value`.
  const Schema* constant(const Json& value, const std::string& pointer, int depth) {
    require(depth <= kDeepestNesting, pointer, "nested less deeply");
    Schema& schema = add(pointer);
    if (value.is_array()) {
      schema.types = Schema::kArray;
      schema.item_count.least = schema.item_count.most = static_cast<std::uint32_t>(value.size());
      for (const Json& item : value) {
        schema.prefix_items.push_back(constant(item, pointer, depth + 1));
      }
    } else if (value.is_object()) {
      schema.types = Schema::kObject;
      for (const auto& [name, member] : value.items()) {
        spend(name.size());
        schema.required.push_back(name);
        schema.properties[name] = constant(member, pointer, depth + 1);
      }
      Schema& nothing = add(pointer);
      nothing.types = 0;
      schema.other_properties = &nothing;
    } else {
      schema.values.emplace();
      add_scalar(schema, value);
    }
    return &schema;
  }

  const Schema* enumeration(const Json& list, const std::string& pointer) {
    require(list.is_array(), pointer, "a list");
    Schema& scalars = add(pointer);
    scalars.values.emplace();
    Schema::Choice choice{{&scalars}};
    for (const Json& value : list) {
      if (value.is_structured()) {
        choice.branches.push_back(constant(value, pointer, 0));
      } else {
        add_scalar(scalars, value);
      }
    }
    if (choice.branches.size() == 1) {
      return &scalars;
    }
    Schema& either = add(pointer);
    either.choices.push_back(std::move(choice));
    return &either;
  }

  // One keyword of `object`.
  struct Keyword {
    const Json& object;
    const std::string& name;
    const Json& value;
    std::string pointer;
  };

  void read_keywords(const Json& object, Schema& schema) {
    if (object.is_boolean()) {
      schema.types = object.get<bool>() ? unsigned{Schema::kAnyType} : 0;
      return;
    }
    spend(object.size());
    for (const auto& [name, value] : object.items()) {
      // Generators write null for a keyword that is not set.
      if (std::ranges::count(kAnnotations, name) > 0 || (value.is_null() && name != "const")) {
        continue;
      }
      const Keyword keyword{object, name, value, child_pointer(schema.pointer, name)};
      if (read_number_keyword(keyword, schema)) {
        schema.implied_types |= Schema::kNumber;
      } else if (read_string_keyword(keyword, schema)) {
        schema.implied_types |= Schema::kString;
      } else if (read_array_keyword(keyword, schema)) {
        schema.implied_types |= Schema::kArray;
      } else if (read_object_keyword(keyword, schema)) {
        schema.implied_types |= Schema::kObject;
      } else if (!read_general_keyword(keyword, schema)) {
        unenforced_->insert(keyword.pointer);
      }
    }
  }

  bool read_general_keyword(const Keyword& keyword, Schema& schema) {
    const auto& [object, name, value, pointer] = keyword;
    if (name == "type") {
      spend(value.size());
      schema.types = read_types(value, pointer);
    } else if (name == "const") {
      schema.all_of.push_back(constant(value, pointer, 0));
    } else if (name == "enum") {
      schema.all_of.push_back(enumeration(value, pointer));
    } else if (name == "allOf") {
      std::ranges::copy(schemas_of(value, pointer), std::back_inserter(schema.all_of));
    } else if (name == "anyOf" || name == "oneOf") {
      schema.choices.push_back({schemas_of(value, pointer), name == "oneOf"});
    } else if (name == "$ref") {
      require(value.is_string(), pointer, "a string");
      const std::optional<std::string> target = local_pointer(value.get_ref<const std::string&>());
      if (!target) {
        return false;
      }
      schema.all_of.push_back(schema_at(*target, pointer));
    } else {
      return false;
    }
    return true;
  }

  static bool read_number_keyword(const Keyword& keyword, Schema& schema) {
    const auto& [object, name, value, pointer] = keyword;
    const bool is_exclusive = name == "exclusiveMinimum" || name == "exclusiveMaximum";
    if (!is_exclusive && name != "minimum" && name != "maximum") {
      return false;
    }
    const bool is_upper = name.ends_with("aximum");
    // In draft 4 a boolean says whether the plain bound is exclusive.
    if (is_exclusive && value.is_boolean()) {
      const auto plain = object.find(is_upper ? "maximum" : "minimum");
      if (plain != object.end() && plain->is_number()) {
        schema.bounds.push_back({*plain, is_upper, value.get<bool>()});
      }
    } else {
      require(value.is_number(), pointer, "a number");
      schema.bounds.push_back({value, is_upper, is_exclusive});
    }
    return true;
  }

  bool read_string_keyword(const Keyword& keyword, Schema& schema) {
    const auto& [object, name, value, pointer] = keyword;
    if (name == "minLength" || name == "maxLength") {
      (name == "minLength" ? schema.length.least : schema.length.most) = read_count(value, pointer);
      return true;
    }
    if (name != "pattern" && name != "format") {
      return false;
    }
    require(value.is_string(), pointer, "a string");
    const auto& text = value.get_ref<const std::string&>();
    std::optional<Regex> regex = name == "pattern" ? parse_regex(text) : format_regex(text);
    if (!regex) {
      spend(text.size());
    } else {
      spend(name == "pattern" ? text.size() * kPatternWorkPerByte : kFormatWork);
      schema.patterns.push_back({std::move(*regex), pointer});
    }
    return regex.has_value();
  }

  bool read_array_keyword(const Keyword& keyword, Schema& schema) {
    const auto& [object, name, value, pointer] = keyword;
    if (name == "minItems") {
      schema.item_count.least = read_count(value, pointer);
    } else if (name == "maxItems") {
      schema.item_count.most = read_count(value, pointer);
    } else if (name == "prefixItems" || (name == "items" && value.is_array())) {
      schema.prefix_items = schemas_of(value, pointer);
    } else if (name == "items" || (name == "additionalItems" && object.contains("items") &&
                                   object.at("items").is_array())) {
      schema.items = schema_of(value, pointer);
    } else {
      return name == "uniqueItems" && value == false;
    }
    return true;
  }

  bool read_object_keyword(const Keyword& keyword, Schema& schema) {
    const auto& [object, name, value, pointer] = keyword;
    if (name == "properties") {
      require(value.is_object(), pointer, "an object of schemas");
      schema.lists_properties = true;
      for (const auto& [property, member] : value.items()) {
        schema.property_order.push_back(property);
        schema.properties[property] = schema_of(member, child_pointer(pointer, property));
      }
    } else if (name == "required" && !value.is_boolean()) {
      require(value.is_array() && std::ranges::all_of(value, &Json::is_string), pointer,
              "a list of names");
      schema.required = value.get<std::vector<std::string>>();
      for (const std::string& required : schema.required) {
        spend(required.size() + 1);
      }
    } else if (name == "patternProperties") {
      // Which properties count as additional is then unknown, so any may be written.
      schema.other_properties = &add(pointer);
      unenforced_->insert(pointer);
    } else if (name == "additionalProperties" && !object.contains("patternProperties")) {
      schema.other_properties = schema_of(value, pointer);
    } else {
      return false;
    }
    return true;
  }

  // Returns the length of the longest chain of schemas that apply to the same value.
  int refuse_endless_reference(const Schema& schema, int depth) {
    const auto known = chain_lengths_.find(&schema);
    int length = known == chain_lengths_.end() ? 0 : known->second;
    if (depth + length > kDeepestNesting) {
      fail(ErrorCode::kInvalidArgument,
           "the schema at {:?} refers to itself, or through more than {} others, without a "
           "property or item between; break the chain",
           "#" + schema.pointer, kDeepestNesting);
    }
    if (known != chain_lengths_.end()) {
      return length;
    }
    const auto follow = [&](const std::vector<const Schema*>& parts) {
      for (const Schema* part : parts) {
        length = std::max(length, 1 + refuse_endless_reference(*part, depth + 1));
      }
    };
    follow(schema.all_of);
    for (const Schema::Choice& choice : schema.choices) {
      follow(choice.branches);
    }
    return chain_lengths_[&schema] = length;
  }

  const Json* document_;
  Pointers* unenforced_;
  std::size_t* total_work_;
  std::deque<Schema> schemas_;
  std::map<const Json*, Schema*> known_;
  std::deque<std::pair<const Json*, Schema*>> unread_;
  std::map<const Schema*, int> chain_lengths_;
  std::size_t work_ = 0;
};

}  // namespace

std::optional<std::string> local_pointer(std::string_view reference) {
  if (reference != "#" && !reference.starts_with("#/")) {
    return std::nullopt;
  }
  return percent_decoded(reference.substr(1));
}

std::deque<Schema> read_schemas(const Json& document, std::string_view pointer,
                                Pointers& unenforced, std::size_t& total_work) {
  return SchemaReader(document, unenforced, total_work).read(std::string(pointer));
}

}  // namespace cairn
