#pragma once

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

// By name, for a tool with this schema. An argument about which it says nothing allows all. After
// about a million steps, references and combinations are no longer followed.
std::map<std::string, ArgumentTypes> types_of_arguments(std::string_view parameters);

}  // namespace cairn
