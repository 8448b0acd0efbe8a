#include "chat/decisions/decision_prompt.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <stdexcept>

#include "base/digest.h"
#include "base/error.h"
#include "chat/bounded_json.h"
#include "chat/chat_json.h"

namespace cairn {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;
constexpr std::size_t kDigestLength = 12;
constexpr std::array<std::string_view, 6> kFields = {"format", "system",    "user",
                                                     "option", "separator", "quote_text"};

struct Blank {
  std::string_view name;
  std::string_view value;
};

// One pass, so that a value which spells a blank's name stays as it is.
std::string fill(std::string_view pattern, std::initializer_list<Blank> blanks) {
  std::string text;
  while (!pattern.empty()) {
    const Blank* blank = std::ranges::find_if(
        blanks, [&](const Blank& each) { return pattern.starts_with(each.name); });
    const bool found = blank != blanks.end();
    text += found ? blank->value : pattern.substr(0, 1);
    pattern.remove_prefix(found ? blank->name.size() : 1);
  }
  return text;
}

Json parse_file(std::string_view text) {
  Json file;
  try {
    file = parse_bounded_json(text, "it", kMaxJsonNesting);
  } catch (const std::invalid_argument& error) {
    fail(ErrorCode::kInvalidArgument, "it is not valid JSON ({})", error.what());
  }
  if (!file.contains("format") || !file["format"].is_number()) {
    fail(ErrorCode::kInvalidArgument, R"(it must be a JSON object with "format": {})", kFormat);
  }
  if (file["format"] != kFormat) {
    fail(ErrorCode::kUnsupported, "it has format {}, and this release reads {}; upgrade Cairn",
         file["format"].dump(), kFormat);
  }
  for (const auto& field : file.items()) {
    if (std::ranges::count(kFields, field.key()) == 0) {
      fail(ErrorCode::kInvalidArgument,
           "{:?} is no field of a prompt file; use system, user, option, separator or quote_text",
           field.key());
    }
  }
  return file;
}

void read_text(const Json& file, const char* field, std::string& target,
               std::initializer_list<std::string_view> blanks = {}) {
  if (!file.contains(field)) {
    return;
  }
  if (!file[field].is_string()) {
    fail(ErrorCode::kInvalidArgument, "'{}' must be a string", field);
  }
  target = file[field].get<std::string>();
  for (const std::string_view blank : blanks) {
    if (target.find(blank) == std::string::npos) {
      fail(ErrorCode::kInvalidArgument, "'{}' lacks {}; add it", field, blank);
    }
  }
}

}  // namespace

DecisionPrompt DecisionPrompt::parse(std::string_view json) {
  const Json file = parse_file(json);
  DecisionPrompt prompt;
  read_text(file, "system", prompt.system_);
  read_text(file, "user", prompt.user_, {"{state}", "{question}", "{options}"});
  read_text(file, "option", prompt.option_, {"{label}", "{description}"});
  read_text(file, "separator", prompt.separator_);
  if (file.contains("quote_text")) {
    if (!file["quote_text"].is_boolean()) {
      fail(ErrorCode::kInvalidArgument, "'quote_text' must be true or false");
    }
    prompt.quotes_text_ = file["quote_text"].get<bool>();
  }
  const std::string& user = prompt.user_;
  if (user.rfind("{state}") > std::min(user.find("{question}"), user.find("{options}"))) {
    fail(ErrorCode::kInvalidArgument,
         "'user' must have {{state}} before {{question}} and {{options}}, so that questions can "
         "share it");
  }

  Digest digest(Digest::Algorithm::kSha256);
  digest.add(
      Json::array({prompt.system_, user, prompt.option_, prompt.separator_, prompt.quotes_text_})
          .dump());
  prompt.version_ = "file-" + digest.finish().substr(0, kDigestLength);
  return prompt;
}

std::string DecisionPrompt::user_turn(const Content& state, const Question& question,
                                      std::span<const std::string> labels) const {
  const auto show = [&](const Content& content) {
    return quotes_text_ ? content.as_json() : content.text;
  };
  std::string options;
  for (std::size_t index = 0; index < question.options.size(); ++index) {
    options += index == 0 ? "" : separator_;
    options += fill(option_,
                    {{"{label}", labels[index]}, {"{description}", show(question.options[index])}});
  }
  return fill(user_, {{"{state}", show(state)},
                      {"{question}", show(question.instructions)},
                      {"{options}", options}});
}

}  // namespace cairn
