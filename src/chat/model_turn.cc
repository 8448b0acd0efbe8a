#include "chat/model_turn.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "text/shortened_name.h"

namespace cairn {
namespace {

using Turns = std::vector<ShownTurn>;

bool is_answer(const ShownTurn& turn) {
  return turn.fields.role == Role::kAssistant;
}

// Templates name a result after the call with its id, and fail if there is none. They show no ids,
// so positions can stand in for those that are missing or repeated.
void tie_results(std::vector<ToolCall>& calls, std::span<ShownTurn> results) {
  std::map<std::string, std::size_t> first_with_id;
  for (std::size_t call = 0; call < calls.size(); ++call) {
    first_with_id.emplace(calls[call].id, call);
  }
  for (std::size_t place = 0; place < results.size(); ++place) {
    std::string& id = results[place].fields.call_id;
    std::size_t call = std::min(place, calls.size() - 1);
    if (const auto named = first_with_id.find(id);
        calls[call].id != id && named != first_with_id.end()) {
      call = named->second;
    }
    id = std::to_string(call);
  }
  for (std::size_t call = 0; call < calls.size(); ++call) {
    calls[call].id = std::to_string(call);
  }
}

// A template would end the turn between two answers, and open no other.
void add_turn(ShownTurn turn, Turns& turns) {
  if (is_answer(turn) && !turns.empty() && is_answer(turns.back()) &&
      turns.back().fields.calls.empty()) {
    turns.back().append(turn.content);
    turns.back().fields.reasoning += turn.fields.reasoning;
    turns.back().fields.calls = std::move(turn.fields.calls);
    return;
  }
  if (!is_answer(turn) && !turns.empty() && is_result(turns.back())) {
    turns.push_back({{.role = Role::kAssistant}, turns.back().index, {}});
  }
  turns.push_back(std::move(turn));
}

Turns with_whole_turns(Turns turns) {
  Turns whole;
  for (auto next = turns.begin(); next != turns.end();) {
    if (is_result(*next)) {
      next->fields.role = Role::kUser;
    }
    add_turn(std::move(*next++), whole);
    if (!whole.back().fields.calls.empty()) {
      const auto end = std::find_if_not(next, turns.end(), is_result);
      tie_results(whole.back().fields.calls, {next, end});
      std::move(std::exchange(next, end), end, std::back_inserter(whole));
    }
  }
  return whole;
}

// The results, and the answer after them, go into the message with the calls.
Turns with_embedded_results(Turns turns) {
  Turns folded;
  bool follows_result = false;
  for (ShownTurn& turn : turns) {
    const bool is_embedded = is_result(turn);
    if (is_embedded) {
      const ToolCall& call = folded.back().fields.calls.at(std::stoul(turn.fields.call_id));
      folded.back().results.push_back({shortened_name(call.name), std::move(turn.content)});
    } else if (follows_result && turn.fields.calls.empty()) {
      // Only content makes the template end the turn, and it trims a blank away.
      folded.back().content.append(turn.content.empty() ? " " : "", false);
      folded.back().content.append(turn.content);
    } else {
      folded.push_back(std::move(turn));
    }
    follows_result = is_embedded;
  }
  return folded;
}

std::vector<std::size_t> call_offsets(const MarkedText& text) {
  std::vector<std::size_t> offsets;
  for (std::size_t at = text.str().find(kGemmaCallOpen); at != std::string::npos;
       at = text.str().find(kGemmaCallOpen, at + 1)) {
    if (text.is_template(at, at + kGemmaCallOpen.size())) {
      offsets.push_back(at);
    }
  }
  return offsets;
}

}  // namespace

Turns as_model_turns(Turns turns, const TemplateTraits& traits) {
  turns = with_whole_turns(std::move(turns));
  for (ShownTurn& turn : turns) {
    if (traits.moves_content_after_calls && !turn.fields.calls.empty()) {
      turn.before_calls = std::exchange(turn.content, {});
    }
  }
  if (traits.embeds_results) {
    turns = with_embedded_results(std::move(turns));
  }
  return turns;
}

MarkedText with_content_before_calls(MarkedText text, std::span<const ShownTurn> turns) {
  if (std::ranges::all_of(turns, &MarkedText::empty, &ShownTurn::before_calls)) {
    return text;
  }
  const std::vector<std::size_t> offsets = call_offsets(text);
  std::size_t calls_left = 0;
  for (const ShownTurn& turn : turns) {
    calls_left += turn.fields.calls.size();
  }
  MarkedText whole;
  std::size_t done = 0;
  for (const ShownTurn& turn : turns) {
    // Counted from the end, because a template may spell the tag in advice of its own.
    if (!turn.before_calls.empty() && calls_left <= offsets.size()) {
      const std::size_t at = offsets[offsets.size() - calls_left];
      whole.append(text, std::exchange(done, at), at);
      whole.append(turn.before_calls);
    }
    calls_left -= turn.fields.calls.size();
  }
  whole.append(text, done, text.size());
  return whole;
}

}  // namespace cairn
