#include "server/reasoning_fields.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

namespace cairn {
namespace {

// The later name wins.
constexpr std::array kBudgetNames = {"thinking_budget_tokens", "reasoning_budget_tokens"};
// Each token's text is searched for the closing tag, on the thread that all requests share.
constexpr std::size_t kLongestTag = 256;

void read_guard(const JsonFields& fields, LoopGuardOptions& guard) {
  if (const std::optional<std::string> action = fields.text("reasoning_loop_guard")) {
    try {
      guard.action = loop_action_named(*action);
    } catch (const Error&) {
      fail_field("reasoning_loop_guard", "off, force-close or stop", *action);
    }
  }
  for (const LoopGuardField& field : loop_guard_fields()) {
    if (const auto value = fields.integer(field.name, field.least, field.most)) {
      guard.*field.member = static_cast<std::size_t>(*value);
    }
  }
  guard.check();
}

std::string read_tag(const JsonFields& fields, std::string_view name) {
  std::string tag = fields.text(name).value_or("");
  if (tag.size() > kLongestTag) {
    fail(ErrorCode::kInvalidArgument, "'{}' has {} bytes; send at most {}", name, tag.size(),
         kLongestTag);
  }
  return tag;
}

// A prompt without an opening tag to look for has opened the reasoning.
ReasoningStart find_start(const Request& request, const Tokenizer& tokenizer) {
  const ReasoningOptions& options = request.reasoning;
  const auto tokens = std::span(request.prompt);
  std::string end;
  for (const Token token : tokens.last(std::min(tokens.size(), 2 * kLongestTag))) {
    end += tokenizer.piece(token);
  }
  end.resize(end.find_last_not_of(" \t\r\n") + 1);  // npos + 1 is 0.
  if (end.ends_with(options.close_tag)) {
    return ReasoningStart::kInAnswer;
  }
  return end.ends_with(options.open_tag) ? ReasoningStart::kInReasoning
                                         : ReasoningStart::kMayReason;
}

void refuse_budget(const JsonFields& fields) {
  for (const char* name : kBudgetNames) {
    if (fields.integer(name, -1).value_or(-1) >= 0) {
      fail(ErrorCode::kInvalidArgument,
           "'{}' needs 'reasoning_budget_end_tag', since a bare prompt has no template to name it",
           name);
    }
  }
}

}  // namespace

void read_reasoning_fields(const JsonFields& fields, ReasoningOptions& options) {
  for (const char* name : kBudgetNames) {
    if (const std::optional<std::int64_t> budget = fields.integer(name, -1)) {
      options.budget = *budget < 0 ? std::nullopt : std::optional<std::size_t>(*budget);
    }
  }
  options.closing_message =
      fields.text("reasoning_budget_message").value_or(options.closing_message);
  read_guard(fields, options.guard);
  if (fields.boolean("reasoning_control", false)) {
    options.control = std::make_shared<ReasoningControl>();
  }
}

void follow_chat_output(const ChatPrompter& prompter, const PreparedChat& chat, Request& request) {
  const OutputFormat& output = chat.output;
  ReasoningOptions& options = request.reasoning;
  options.open_tag = output.reasoning.open;
  options.close_tag = output.reasoning.close;
  options.start = output.start == OutputStart::kMayReason     ? ReasoningStart::kMayReason
                  : output.start == OutputStart::kInReasoning ? ReasoningStart::kInReasoning
                                                              : ReasoningStart::kInAnswer;
  options.is_expected = prompter.source().find(options.open_tag) != std::string::npos ||
                        prompter.source().find(options.close_tag) != std::string::npos;
  request.shown_tokens = chat.shown_tokens;
}

void read_reasoning_tags(const JsonFields& fields, const Tokenizer& tokenizer, Request& request) {
  ReasoningOptions& options = request.reasoning;
  options.open_tag = read_tag(fields, "reasoning_budget_start_tag");
  options.close_tag = read_tag(fields, "reasoning_budget_end_tag");
  if (options.has_tags()) {
    options.start = find_start(request, tokenizer);
  } else {
    refuse_budget(fields);
  }
}

void add_loop_report(const Answer& answer, const Tokenizer& tokenizer, Json& body) {
  if (!answer.loop) {
    return;
  }
  const LoopReport& report = *answer.loop;
  const Loop& loop = report.loop;
  const char* region = report.in_reasoning ? "reasoning" : "visible";
  body["loop_guard"] = {{"triggered", true},
                        {"region", region},
                        {"detector", loop.detector},
                        {"period", loop.period},
                        {"coverage", loop.coverage},
                        {"score", loop.score},
                        {"interventions", report.interventions},
                        {"action", loop_action_name(report.action)},
                        {"decoded_token_index", report.token_count},
                        {"token", report.token},
                        {"token_piece", tokenizer.piece(report.token)},
                        {"reason", fmt::format("{} found a loop over {} {} tokens", loop.detector,
                                               loop.coverage, region)}};
  if (answer.stop == StopReason::kLoop) {
    body["stop_detail"] = "reasoning_loop_guard";
  }
}

void add_reasoning_counts(const Timings& timings, Json& body) {
  if (timings.reasoning_tokens) {
    body["reasoning_tokens"] = *timings.reasoning_tokens;
    body["visible_completion_tokens"] = timings.visible_tokens();
  }
}

}  // namespace cairn
