#pragma once

#include <string>
#include <vector>

#include "chat/decisions/question.h"
#include "server/json_fields.h"

namespace cairn {

// A question with the names that results give it and its options. The model sees none of them.
struct NamedQuestion {
  std::string id;
  std::vector<std::string> option_ids;
  Question question;
};

// Both read fields of SemIf's input row, and throw kInvalidArgument naming the field.
NamedQuestion read_question(const Json& row);
const Json& read_state(const Json& row);

// Only what read_question reads, in one spelling.
std::string question_text(const NamedQuestion& named);

}  // namespace cairn
