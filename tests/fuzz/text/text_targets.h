#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cairn {
class Tokenizer;
}

// Each `run_` is a Target's `run`. A broken promise of the parser aborts.
namespace cairn::fuzz {

void run_jinja(std::string_view source);
void run_grammar(std::string_view input);
void run_tool_output(std::string_view input);
void run_chat_request(std::string_view body);
void run_responses_request(std::string_view body);
void run_anthropic_request(std::string_view body);
void run_presets(std::string_view text);
void run_decisions(std::string_view input);

// Tokens 0 to 255 are the bytes.
const Tokenizer& byte_tokenizer();

// One of the small templates that stand for each form of tool call, such as "xml".
std::string form_template(std::string_view form);

// Aborts unless `gbnf`, which Cairn wrote, parses or is only too large.
void ensure_valid_gbnf(const std::string& gbnf);

// Changes one value in the JSON object that ends `input`, or else in one of its lines, with
// material from `seeds`. Empty if there is no such object.
std::string mutate_json(std::string_view input, std::uint32_t seed,
                        const std::vector<std::string>& seeds);

}  // namespace cairn::fuzz
