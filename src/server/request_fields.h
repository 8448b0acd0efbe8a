#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engine/request.h"
#include "server/json_fields.h"
#include "text/tokenizer.h"

namespace cairn {

// Each one costs memory for every token of the answer.
inline constexpr std::int64_t kMostTopLogprobs = 1000;

// `defaults` with the sampling, limit, stop and cache fields that all completion routes share.
// Throws kInvalidArgument, or kUnsupported for a field that asks for something Cairn lacks.
// `own_fields` are not refused, since the route reads them itself.
Request read_request(const JsonFields& fields, Request defaults, const Tokenizer& tokenizer,
                     std::span<const std::string_view> own_fields = {});

// The JSON Schema in `json_schema` or `response_format`, or null. Throws kInvalidArgument.
const Json* find_schema(const JsonFields& fields);

// The cache fields alone, for a route that generates nothing.
void read_cache_fields(const JsonFields& fields, Request& request);

// The field `name`, which holds a string or a list of ids and strings. Its caller wrote the whole
// text, so with `parse_control` it yields control tokens, and with `add_bos` a leading string gets
// the model's beginning token.
struct TokenReading {
  bool parse_control = true;
  bool add_bos = true;
};
std::vector<Token> read_tokens(const JsonFields& fields, std::string_view name,
                               const Tokenizer& tokenizer, TokenReading reading = {});

}  // namespace cairn
