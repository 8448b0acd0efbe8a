#include "fuzz/text/text_targets.h"

#include <fmt/format.h>

#include <iterator>
#include <ranges>
#include <sstream>

#include "base/text_file.h"
#include "fuzz/target.h"
#include "support/generated_vocabulary.h"
#include "text/tokenizer.h"

namespace cairn::fuzz {
namespace {

constexpr std::size_t kLongestText = 2048;

// seeds/NAME.txt holds the dictionary's words, and then each seed after a line of four '='.
std::vector<std::string> sections_of_seed_file(std::string_view name) {
  const std::string text =
      read_text_file(fmt::format("{}/fuzz/text/seeds/{}.txt", CAIRN_TESTS_FOLDER, name));
  std::vector<std::string> sections;
  for (const auto section : std::views::split(text, std::string_view("\n====\n"))) {
    sections.emplace_back(section.begin(), section.end());
  }
  return sections;
}

enum class Syntax { kJson, kOther };

// A Target holds plain functions, so each `kRun` gets its own copy of the seeds.
template <auto kRun>
Target text_target(std::string_view name, Syntax syntax) {
  static const std::vector<std::string> sections = sections_of_seed_file(name);
  static const std::vector<std::string> seeds(sections.begin() + 1, sections.end());
  std::istringstream words(sections.front());
  Target target{.name = name,
                .run = kRun,
                .seeds = [] { return seeds; },
                .words = {std::istream_iterator<std::string>(words), {}},
                .max_bytes = kLongestText};
  if (syntax == Syntax::kJson) {
    target.mutate = [](std::string_view input, std::uint32_t seed) {
      return mutate_json(input, seed, seeds);
    };
  }
  return target;
}

}  // namespace

const Tokenizer& byte_tokenizer() {
  static const Tokenizer tokenizer = [] {
    Metadata metadata;
    add_generated_vocabulary(metadata, 300);
    return Tokenizer(metadata);
  }();
  return tokenizer;
}

std::string form_template(std::string_view form) {
  return read_text_file(fmt::format("{}/chat/templates/forms/{}.jinja", CAIRN_TESTS_FOLDER, form));
}

std::vector<Target> text_targets() {
  return {text_target<run_jinja>("jinja", Syntax::kOther),
          text_target<run_grammar>("grammar", Syntax::kJson),
          text_target<run_tool_output>("tool_output", Syntax::kOther),
          text_target<run_chat_request>("chat_request", Syntax::kJson),
          text_target<run_responses_request>("responses_request", Syntax::kJson),
          text_target<run_anthropic_request>("anthropic_request", Syntax::kJson),
          text_target<run_presets>("presets", Syntax::kOther),
          text_target<run_decisions>("decisions", Syntax::kJson)};
}

}  // namespace cairn::fuzz
