#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <string_view>

namespace cairn {

// As the library parses, but in linear time, and it refuses what later code could not afford: deep
// nesting and huge objects. For those it throws kInvalidArgument, which calls the text `what`; for
// broken JSON, std::invalid_argument with the parser's message.
nlohmann::ordered_json parse_bounded_json(std::string_view text, std::string_view what,
                                          std::size_t deepest_nesting);

}  // namespace cairn
