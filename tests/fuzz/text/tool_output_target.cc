#include <random>

#include "base/error.h"
#include "chat/chat_json.h"
#include "chat/output/output_parser.h"
#include "chat/output/parsed_calls.h"
#include "fuzz/text/text_targets.h"
#include "text/utf8.h"

namespace cairn::fuzz {
namespace {

constexpr std::size_t kHeaderBytes = 3;
constexpr const char* kEditSchema = R"({"properties": {
    "s": {"type": "string"}, "n": {"type": "integer"}, "b": {"type": "boolean"},
    "l": {"type": "array"}, "o": {"type": ["string", "object", "null"]}}})";

std::vector<std::string_view> cut_up(std::string_view text, std::size_t longest) {
  std::minstd_rand random(text.size());
  std::vector<std::string_view> pieces;
  for (; !text.empty(); text.remove_prefix(pieces.back().size())) {
    pieces.push_back(text.substr(0, 1 + random() % longest));
  }
  return pieces;
}

void check_events(const OutputEvents& events, bool& is_in_call) {
  using Kind = OutputEvent::Kind;
  for (const OutputEvent& event : events) {
    ensure(is_in_call == (event.kind == Kind::kArguments || event.kind == Kind::kCallEnd),
           "a call's events stand together");
    ensure(event.text.empty() == (event.kind == Kind::kCallEnd), "events have text");
    ensure(repair_utf8(event.text) == event.text, "events hold whole characters");
    is_in_call = event.kind == Kind::kCallStart || event.kind == Kind::kArguments;
  }
}

ParsedOutput parse_output(const OutputFormat& format, const std::vector<std::string_view>& pieces,
                          OutputEnd end) {
  OutputParser parser(format);
  bool is_in_call = false;
  for (const std::string_view piece : pieces) {
    check_events(parser.append(piece), is_in_call);
  }
  check_events(parser.finish(end), is_in_call);
  ensure(!is_in_call, "every call ends");
  return parser.output();
}

void check_call_finder(const OutputFormat& format, std::string_view text) {
  const std::unique_ptr<CallFinder> finder = make_call_finder(format, {});
  std::string joined;
  for (const CallFinder::Piece& piece : finder->split(text, true)) {
    joined += piece.text;
  }
  ensure(joined == repair_utf8(text), "the finder gives back every character once");
}

}  // namespace

// Three digits choose the form, the start and the options. The model's output follows.
void run_tool_output(std::string_view input) {
  if (input.size() < kHeaderBytes) {
    return;
  }
  const auto digit = [&](std::size_t place) { return static_cast<std::uint8_t>(input[place]); };
  OutputFormat format{.start = static_cast<OutputStart>(digit(1) % 3),
                      .tool_form = static_cast<ToolForm>(digit(0) % 6),
                      .tools = {{"edit", "", kEditSchema}, {"clock"}},
                      .parallel_calls = (digit(2) & 1) == 0,
                      .calls_after_content = (digit(2) & 2) == 0};
  if (format.tool_form == ToolForm::kGemma) {
    format.reasoning = {"<|channel>thought", "<channel|>"};
  }
  const OutputEnd end = (digit(2) & 4) == 0 ? OutputEnd::kFinished : OutputEnd::kCutOff;
  const std::string_view text = input.substr(kHeaderBytes);

  const ParsedOutput whole = parse_output(format, {text}, end);
  for (const std::size_t longest : {1, 16}) {
    ensure(parse_output(format, cut_up(text, longest), end) == whole,
           "streamed output parses as whole output does");
  }
  for (std::size_t call = 0; call < whole.calls.size(); ++call) {
    ensure(whole.statuses[call] != CallStatus::kComplete || is_json(whole.calls[call].arguments),
           "a complete call's arguments are JSON");
  }
  check_call_finder(format, text);
}

}  // namespace cairn::fuzz
