#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace cairn {

// For the rules of one schema, in units of about one allocation.
inline constexpr std::size_t kMostSchemaWork = std::size_t{1} << 23;

// How values are written: as JSON, unless there is a `mark`. Then strings stand unescaped between
// two marks, keys are bare and sorted, and there are no blanks.
struct Notation {
  std::string mark{};       // ASCII, whose first character does not recur in it.
  std::string mark_rule{};  // GBNF that matches the mark.
};

// Appends to `grammar` GBNF rules for the JSON values that `schema` allows, with no blanks before
// or after them. The rule `name` (letters, digits and '-') matches the value, and every other new
// rule's name begins with `name` and "--".
//
// `document` is what a local $ref points into, and `pointer` is the schema's place in it: "" for
// the whole, "/properties/path" for one argument of a tool.
//
// Returns the JSON pointers, within `document`, of the keywords that the rules do not enforce.
// Throws kInvalidArgument for a schema that is malformed, too large or that nothing satisfies, and
// then leaves `grammar` as it was. Either way it adds its work to `total_work`, for a caller with
// many schemas.
std::vector<std::string> append_schema_rules(std::string& grammar, std::string_view name,
                                             const nlohmann::ordered_json& document,
                                             std::string_view pointer = "",
                                             const Notation& notation = {},
                                             std::size_t* total_work = nullptr);

// A GBNF literal, with its quotes, that matches `text`.
std::string gbnf_literal(std::string_view text);

}  // namespace cairn
