#include "chat/turns.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "chat/generic_tools.h"
#include "chat/model_turn.h"

namespace cairn {
namespace {

using Turns = std::vector<ShownTurn>;

// Claude Code heads its system prompt with this line, which differs between conversations.
constexpr std::string_view kBillingLine = "x-anthropic-billing-header:";
constexpr std::size_t kLongestAttachmentKind = 40;
// Rendering takes some kilobytes for each, however few bytes the request spent on it.
constexpr std::size_t kMostChatItems = 100'000;

void check_chat_size(std::span<const Message> messages, std::size_t tools) {
  std::size_t items = messages.size() + tools;
  for (const Message& message : messages) {
    items += message.calls.size();
  }
  if (items > kMostChatItems) {
    fail(ErrorCode::kInvalidArgument,
         "the chat has {} messages, calls and tools; send at most {} in all", items,
         kMostChatItems);
  }
}

bool is_instruction(const ShownTurn& turn) {
  return turn.fields.role == Role::kSystem || turn.fields.role == Role::kDeveloper;
}

bool has_calls(const ShownTurn& turn) {
  return !turn.fields.calls.empty();
}

std::string without_billing_lines(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    if (!line.starts_with(kBillingLine)) {
      kept += line;
    }
    text.remove_prefix(line.size());
  }
  return kept;
}

Turns to_turns(std::span<const Message> messages) {
  Turns turns;
  for (const Message& message : messages) {
    const auto index = static_cast<std::int32_t>(&message - messages.data());
    ShownTurn turn{message, index, marked_content(message, index)};
    turn.fields.content.clear();
    const bool was_all_billing =
        turn.content.empty() && !message.content.empty() && !message.content.front().text.empty();
    if (!was_all_billing) {
      turns.push_back(std::move(turn));
    }
  }
  return turns;
}

void prepend(const ShownTurn& earlier, ShownTurn& turn) {
  const MarkedText own = std::exchange(turn.content, earlier.content);
  turn.append(own);
}

// An instruction that the template cannot show joins the input before it, or else the input after
// it. A turn of its own is the last resort, because a user's turn can erase earlier reasoning.
Turns place_instructions(Turns turns, const TemplateTraits& traits, Role last_resort) {
  Turns placed;
  bool has_begun = false;
  bool awaits_input = false;  // The last placed turn is such a last resort.
  for (ShownTurn& turn : turns) {
    Role& role = turn.fields.role;
    if (!is_instruction(turn)) {
      has_begun = true;
      if (std::exchange(awaits_input, false) && role != Role::kAssistant) {
        prepend(placed.back(), turn);
        placed.pop_back();
      }
      placed.push_back(std::move(turn));
      continue;
    }
    const auto fits = [&](const InstructionPlaces& places) {
      return has_begun ? places.late : placed.empty() ? places.first : places.second;
    };
    if (role == Role::kDeveloper && !fits(traits.developer)) {
      role = Role::kSystem;
    }
    if (!awaits_input && (role == Role::kDeveloper || fits(traits.system))) {
      placed.push_back(std::move(turn));
    } else if (!placed.empty() && placed.back().fields.role != Role::kAssistant) {
      placed.back().append(turn.content);
    } else {
      role = has_begun ? last_resort : Role::kUser;
      awaits_input = true;
      placed.push_back(std::move(turn));
    }
  }
  return placed;
}

// Most templates show no ids, so only its position ties a result to its call.
void order_results(Turns& turns) {
  for (auto turn = turns.begin(); turn != turns.end(); ++turn) {
    // Results that had calls of their own would each sort the rest again.
    if (turn->fields.calls.size() < 2 || is_result(*turn)) {
      continue;
    }
    std::map<std::string_view, std::size_t> positions;
    for (const ToolCall& call : turn->fields.calls) {
      positions.emplace(call.id, positions.size());
    }
    const auto position = [&](const ShownTurn& result) {
      const auto found = positions.find(result.fields.call_id);
      return found == positions.end() ? positions.size() : found->second;
    };
    std::ranges::stable_sort(turn + 1, std::find_if_not(turn + 1, turns.end(), is_result), {},
                             position);
  }
}

// Gives each call a turn of its own, followed by its result.
Turns split_calls(Turns turns) {
  Turns split;
  for (auto next = turns.begin(); next != turns.end();) {
    split.push_back(std::move(*next++));
    const std::int32_t index = split.back().index;
    const std::vector<ToolCall> calls = split.back().fields.calls;
    split.back().fields.calls.resize(std::min<std::size_t>(calls.size(), 1));
    for (std::size_t call = 1; call < calls.size(); ++call) {
      if (next != turns.end() && is_result(*next) &&
          (next->fields.call_id.empty() || next->fields.call_id == calls[call - 1].id)) {
        split.push_back(std::move(*next++));
      }
      split.push_back({{.role = Role::kAssistant, .calls = {calls[call]}}, index, {}});
    }
  }
  return split;
}

Turns merge_repeated_roles(Turns turns) {
  Turns merged;
  for (ShownTurn& turn : turns) {
    const Role role = turn.fields.role;
    if (merged.empty() || merged.back().fields.role != role || has_calls(merged.back()) ||
        (role != Role::kUser && role != Role::kAssistant)) {
      merged.push_back(std::move(turn));
      continue;
    }
    merged.back().append(turn.content);
    merged.back().fields.reasoning += turn.fields.reasoning;
    merged.back().fields.calls = std::move(turn.fields.calls);
  }
  return merged;
}

void put_user_first(Turns& turns) {
  const auto first = std::ranges::find_if_not(turns, is_instruction);
  if (first != turns.end() && first->fields.role == Role::kAssistant) {
    turns.insert(first, ShownTurn{{.role = Role::kUser}, first->index, {}});
  }
}

}  // namespace

void ShownTurn::append(const MarkedText& text) {
  content.append(content.empty() || text.empty() ? "" : "\n\n", false);
  content.append(text);
}

MarkedText marked_content(const Message& message, std::int32_t index) {
  MarkedText content;
  Origin origin{index, 0};
  for (const ContentPart& part : message.content) {
    std::string text = part.text;
    if (!part.attachment.empty()) {
      const std::string kind = part.attachment.substr(0, kLongestAttachmentKind);
      if (message.role != Role::kTool) {
        fail(ErrorCode::kUnsupported, "messages[{}].content[{}] has the type {:?}; send text only",
             index, &part - message.content.data(), kind);
      }
      text = fmt::format(
          "[The tool returned an attachment ({}), left out because you read only text.]", kind);
    } else if (message.role == Role::kSystem || message.role == Role::kDeveloper) {
      text = without_billing_lines(text);
      if (text.empty() && !part.text.empty()) {
        continue;
      }
    }
    append_content_part(content, text, origin);
    ++origin.part;
  }
  return content;
}

Turns adapt_messages(std::span<const Message> messages, std::span<const ToolDefinition> tools,
                     const TemplateTraits& traits) {
  check_chat_size(messages, tools.size());
  Turns turns = to_turns(messages);
  const bool is_generic = (!tools.empty() && traits.tool_form == ToolForm::kGeneric) ||
                          (!traits.shows_calls && std::ranges::any_of(turns, has_calls)) ||
                          (!traits.shows_results && std::ranges::any_of(turns, is_result));
  if (is_generic && !tools.empty()) {
    const auto first = std::ranges::find_if_not(turns, is_instruction);
    if (first == turns.begin()) {
      turns.insert(first,
                   ShownTurn{{.role = Role::kSystem}, Origin::kTools, generic_instructions(tools)});
    } else {
      std::prev(first)->append(generic_instructions(tools));
    }
  }
  const bool prefers_result = traits.only_results_keep_reasoning && !is_generic;
  turns = place_instructions(std::move(turns), traits, prefers_result ? Role::kTool : Role::kUser);
  const bool must_split = !is_generic && !traits.shows_parallel_calls;
  if (!tools.empty() || is_generic || must_split) {
    order_results(turns);
  }
  if (is_generic) {
    turns = with_generic_calls(std::move(turns));
  } else if (must_split) {
    turns = split_calls(std::move(turns));
  } else if (traits.tool_form == ToolForm::kGemma) {
    turns = as_model_turns(std::move(turns), traits);
  }
  if (traits.demands_alternation) {
    turns = merge_repeated_roles(std::move(turns));
  }
  if (traits.demands_user_first) {
    put_user_first(turns);
  }
  return turns;
}

}  // namespace cairn
