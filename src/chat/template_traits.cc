#include "chat/template_traits.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <initializer_list>
#include <utility>

#include "base/error.h"
#include "chat/message_json.h"
#include "text/jinja/budget.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;
using Messages = std::vector<Message>;

constexpr std::array<std::string_view, 6> kEfforts = {"minimal", "low",   "medium",
                                                      "high",    "xhigh", "max"};
// There are dozens of probes, so all of them get about the steps of one rendering.
constexpr std::size_t kMostProbeSteps = 1'000'000;
using TagPair = std::pair<const char*, const char*>;
constexpr TagPair kGemmaReasoningTags = {"<|channel>thought", "<channel|>"};
constexpr std::array<TagPair, 3> kOtherReasoningTags = {
    {{"[THINK]", "[/THINK]"}, {"<seed:think>", "</seed:think>"}, kGemmaReasoningTags}};

Message say(Role role, const char* text) {
  return {.role = role, .content = {{text}}};
}

Message question() {
  return say(Role::kUser, "QUESTION1");
}

Message answer() {
  return {.role = Role::kAssistant, .content = {{"ANSWER1"}}, .reasoning = "THOUGHT1"};
}

Message follow_up() {
  return say(Role::kUser, "QUESTION2");
}

// Some templates insist on ids of nine letters and digits.
Message calling() {
  return {.role = Role::kAssistant,
          .reasoning = "THOUGHT1",
          .calls = {{"call00001", "probe", R"({"key": "VALUE1"})"}}};
}

Message result(const char* text = "RESULT1", const char* id = "call00001") {
  return {.role = Role::kTool, .content = {{text}}, .call_id = id};
}

bool shows(std::string_view text, std::initializer_list<std::string_view> words_in_order) {
  std::size_t at = 0;
  return std::ranges::all_of(words_in_order, [&](std::string_view word) {
    at = text.find(word, at);
    return at != std::string_view::npos;
  });
}

std::string without_blanks(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isspace(c) != 0; });
  return text;
}

// Renders small conversations. One that the template refuses gives an empty text.
class Probe {
 public:
  Probe(const ChatTemplate& chat_template, Json kwargs)
      : template_(&chat_template), kwargs_(std::move(kwargs)) {}

  Probe with(const char* variable, Json value) const {
    Probe probe = *this;
    probe.kwargs_[variable] = std::move(value);
    return probe;
  }

  Probe with_tools() const {
    const ToolDefinition tool{"probe", "PURPOSE1",
                              R"({"type": "object", "required": ["key"], "properties": )"
                              R"({"key": {"type": "string", "description": "A key"}}})"};
    Probe probe = *this;
    probe.tools_ = tools_json({&tool, 1});
    return probe;
  }

  std::string operator()(const Messages& messages) const {
    Json list = Json::array();
    for (const Message& message : messages) {
      list.push_back(message_json(message));
      list.back()["content"] = message.content.empty() ? "" : message.content.front().text;
    }
    const jinja::Budget budget(kMostProbeSteps);
    try {
      return template_->render({list, &tools_, &kwargs_}).str();
    } catch (const Error&) {
      return "";
    }
  }

 private:
  const ChatTemplate* template_;
  Json kwargs_;
  Json tools_;
};

// Whether an instruction after `history` shows after its last word and changes nothing before it.
bool shows_in_place(const Probe& render, Messages history, Role role) {
  const std::string last_word = history.back().content.front().text;
  const std::string before = render(history);
  history.push_back(say(role, "LATE1"));
  const std::string after = render(history);
  return shows(after, {last_word, "LATE1"}) &&
         after.starts_with(before.substr(0, before.find(last_word)));
}

InstructionPlaces find_places(const Probe& render, Role role, bool has_tools) {
  const Message rule = say(role, "RULE1");
  return {
      .first = shows(render({rule, question()}), {"RULE1"}),
      .second = shows(render({say(Role::kSystem, "RULE0"), rule, question()}), {"RULE0", "RULE1"}),
      .late = shows_in_place(render, {question()}, role) &&
              shows(render({question(), answer(), rule, follow_up()}),
                    {"ANSWER1", "RULE1", "QUESTION2"}) &&
              (!has_tools ||
               shows_in_place(render.with_tools(), {question(), calling(), result()}, role))};
}

ToolForm find_tool_form(const Probe& render) {
  Message call = calling();
  call.reasoning.clear();
  const std::string text = without_blanks(render({question(), call, result()}));
  if (!shows(text, {"PURPOSE1"}) || !shows(text, {"VALUE1", "RESULT1"})) {
    return ToolForm::kGeneric;
  }
  if (shows(text, {R"(<tool_call>{"name":"probe","arguments":{"key":"VALUE1"}}</tool_call>)"})) {
    return ToolForm::kJson;
  }
  if (shows(text, {"<tool_call><function=probe><parameter=key>VALUE1</parameter></function>"})) {
    return ToolForm::kXml;
  }
  if (shows(text, {R"(<|tool_call>call:probe{key:<|"|>VALUE1<|"|>}<tool_call|>)"})) {
    return ToolForm::kGemma;
  }
  // A bare call follows the generation prompt with no tag of the template's own between them.
  const std::string prompt = without_blanks(render({question()}));
  const std::string header =
      prompt.substr(prompt.size() - std::min<std::size_t>(prompt.size(), 16));
  const std::string bare = R"({"name":"probe","parameters":{"key":"VALUE1"}})";
  return shows(text, {header + bare}) || shows(text, {header + std::string(kPythonTag) + bare})
             ? ToolForm::kLlama
             : ToolForm::kGeneric;
}

void probe_model_turn(const Probe& render, TemplateTraits& traits) {
  Message call = calling();
  call.content = {{"ANSWER1"}};
  const std::string text = render({question(), call, result()});
  traits.moves_content_after_calls = shows(text, {"VALUE1", "ANSWER1"});
  call.other_fields = R"({"tool_responses": [{"name": "probe", "response": "RESULT1"}]})";
  traits.embeds_results = !shows(text, {"<|tool_response>", "RESULT1"}) &&
                          shows(render({question(), call}), {"<|tool_response>", "RESULT1"});
}

void probe_tools(const Probe& render, TemplateTraits& traits) {
  const Probe with_tools = render.with_tools();
  const auto either = [&](const Messages& messages) {
    return render(messages) + with_tools(messages);
  };
  traits.tool_form = find_tool_form(with_tools);
  if (traits.tool_form == ToolForm::kGemma) {
    probe_model_turn(with_tools, traits);
  }
  const std::string one_call = either({question(), calling(), result()});
  traits.shows_calls = shows(one_call, {"VALUE1"});
  traits.shows_results = shows(one_call, {"RESULT1"});

  Message two_calls = calling();
  two_calls.calls.push_back({"call00002", "probe", R"({"key": "VALUE2"})"});
  traits.shows_parallel_calls =
      shows(either({question(), two_calls, result(), result("RESULT2", "call00002")}),
            {"VALUE1", "VALUE2"});
  traits.only_results_keep_reasoning =
      shows(render({question(), answer(), result()}), {"THOUGHT1", "RESULT1"}) &&
      !shows(render({question(), answer(), follow_up()}), {"THOUGHT1"});
}

ReasoningTags find_reasoning_tags(const Probe& render, ToolForm form) {
  // Some of these templates never show the reasoning of an earlier turn.
  if (form == ToolForm::kGemma) {
    return {kGemmaReasoningTags.first, kGemmaReasoningTags.second};
  }
  const std::string text = render.with("enable_thinking", false)({question()}) +
                           render.with("enable_thinking", true)({question(), calling(), result()});
  for (const auto& [open, close] : kOtherReasoningTags) {
    if (shows(text, {open}) || shows(text, {close})) {
      return {open, close};
    }
  }
  return {};
}

std::optional<std::vector<std::string>> find_efforts(const Probe& render) {
  const auto accepts = [&](std::string_view effort) {
    return !render.with("enable_thinking", true)
                .with("reasoning_effort", effort)({question()})
                .empty();
  };
  if (accepts("unheard-of")) {
    return std::nullopt;
  }
  std::vector<std::string> efforts;
  for (const std::string_view effort : kEfforts) {
    if (accepts(effort)) {
      efforts.emplace_back(effort);
    }
  }
  return efforts;
}

}  // namespace

TemplateTraits probe_template(const ChatTemplate& chat_template, const Json& kwargs) {
  Json neutral = kwargs;
  neutral.erase("reasoning_effort");
  const Probe render(chat_template, std::move(neutral));
  TemplateTraits traits;
  // A template that needs more than a question to work tells nothing by refusing other probes.
  if (!shows(render({question()}), {"QUESTION1"})) {
    traits.tool_form = find_tool_form(render.with_tools());
    return traits;
  }
  probe_tools(render, traits);
  const bool has_tools = traits.tool_form != ToolForm::kGeneric;
  traits.system = find_places(render, Role::kSystem, has_tools);
  traits.developer = find_places(render, Role::kDeveloper, has_tools);
  traits.demands_alternation = render({question(), follow_up()}).empty();
  traits.demands_user_first = render({answer(), question()}).empty();
  traits.reasoning = find_reasoning_tags(render, traits.tool_form);
  const std::string unasked = render({question()});
  traits.thinks_only_when_asked = unasked == render.with("enable_thinking", false)({question()}) &&
                                  unasked != render.with("enable_thinking", true)({question()});
  traits.efforts = find_efforts(render);
  return traits;
}

std::optional<std::string> accepted_effort(const TemplateTraits& traits,
                                           const std::string& effort) {
  const auto rank = [](std::string_view level) {
    return std::ranges::find(kEfforts, level) - kEfforts.begin();
  };
  // A word that is no level may be one of the template's own, so the template judges it.
  if (!traits.efforts || rank(effort) == std::ssize(kEfforts)) {
    return effort;
  }
  const auto nearest = std::min_element(
      traits.efforts->rbegin(), traits.efforts->rend(), [&](const auto& one, const auto& other) {
        return std::abs(rank(one) - rank(effort)) < std::abs(rank(other) - rank(effort));
      });
  return nearest == traits.efforts->rend() ? std::nullopt : std::optional(*nearest);
}

}  // namespace cairn
