#pragma once

#include <nlohmann/json_fwd.hpp>

#include <map>
#include <string>
#include <string_view>

namespace cairn {

// The JSON types that a schema lets an argument have. The XML form writes every value as bare text,
// so only these tell the string "1" from the number.
struct ArgumentTypes {
  bool string = true;
  bool number = true;
  bool boolean = true;
  bool null = true;
  bool array = true;
  bool object = true;
};

// `schema` is part of `document`, into which its references point. One that says nothing allows
// all.
ArgumentTypes types_of(const nlohmann::ordered_json& schema,
                       const nlohmann::ordered_json& document);

// By name, for a tool with this schema.
std::map<std::string, ArgumentTypes> types_of_arguments(std::string_view parameters);

}  // namespace cairn
