#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <vector>

#include "chat/chat_template.h"
#include "chat/output/output_format.h"

namespace cairn {

// Where a template shows a system or developer message in its place.
struct InstructionPlaces {
  bool first = true;
  bool second = true;  // Straight after another.
  bool late = true;    // After the conversation has begun.
};

// What a template does, found by rendering small conversations. The defaults ask for no adapting.
struct TemplateTraits {
  InstructionPlaces system;
  InstructionPlaces developer;
  bool demands_alternation = false;
  bool demands_user_first = false;

  ToolForm tool_form =
      ToolForm::kGeneric;  // Also for a form of the template's that no parser reads.
  bool shows_calls = true;
  bool shows_results = true;
  bool shows_parallel_calls = true;
  // These two only in the Gemma form.
  bool moves_content_after_calls = false;
  bool embeds_results = false;  // It wants them as `tool_responses` in the message with the calls.

  ReasoningTags reasoning;
  bool thinks_only_when_asked = false;
  // Whether a user's turn erases earlier reasoning that a tool's result would keep.
  bool only_results_keep_reasoning = false;
  std::optional<std::vector<std::string>> efforts;  // Unset: it accepts any word.
};

// `kwargs` is an object of the variables that every rendering gets. It never fails.
TemplateTraits probe_template(const ChatTemplate& chat_template,
                              const nlohmann::ordered_json& kwargs);

// `effort` or the nearest level that the template accepts, the higher of two. Unset if none is.
std::optional<std::string> accepted_effort(const TemplateTraits& traits, const std::string& effort);

}  // namespace cairn
