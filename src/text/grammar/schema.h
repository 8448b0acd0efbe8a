#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/grammar/regex.h"

namespace cairn {

// The keywords of one JSON Schema object that Cairn enforces. Schemas may refer to each other in
// cycles, but every cycle passes through a property or an item.
struct Schema {
  using Json = nlohmann::ordered_json;

  // A number is an integer or a fraction.
  enum Type : unsigned {
    kNull = 1,
    kBoolean = 2,
    kInteger = 4,
    kFraction = 8,
    kString = 16,
    kArray = 32,
    kObject = 64,
    kNumber = kInteger | kFraction,
    kAnyType = 127,
  };

  struct Choice {
    std::vector<const Schema*> branches;
    bool is_exclusive = false;
  };

  struct Bound {
    Json number;
    bool is_upper;
    bool is_exclusive;
  };

  struct Pattern {
    Regex regex;
    std::string pointer;
  };

  struct Count {
    std::uint32_t least = 0;
    std::uint32_t most = Grammar::kUnbounded;
  };

  std::string pointer;                // For reports, and cut short if it is very long.
  std::vector<const Schema*> all_of;  // With $ref, enum and const.
  std::vector<Choice> choices;

  unsigned types = kAnyType;
  unsigned implied_types = 0;  // Those that the keywords below speak of.
  // The only values allowed, by their spelling. None is an array or object.
  std::optional<std::map<std::string, Json>> values;
  std::vector<Bound> bounds;
  Count length;
  std::vector<Pattern> patterns;  // With the format.
  Count item_count;
  std::vector<const Schema*> prefix_items;
  const Schema* items = nullptr;
  bool lists_properties = false;
  std::vector<std::string> property_order;
  std::map<std::string, const Schema*> properties;
  std::vector<std::string> required;
  const Schema* other_properties = nullptr;
};

using Pointers = std::set<std::string>;

// The JSON pointer that the value of a $ref stands for. Absent unless it points into its own
// document.
std::optional<std::string> local_pointer(std::string_view reference);

// Reads the schema at `pointer` and all that it reaches. The first of them is that schema. Adds the
// keywords that it passes over to `unenforced`, and its work to `total_work`. Throws
// kInvalidArgument.
std::deque<Schema> read_schemas(const Schema::Json& document, std::string_view pointer,
                                Pointers& unenforced, std::size_t& total_work);

}  // namespace cairn
