#pragma once

#include <string>
#include <vector>

#include "text/grammar/rule_set.h"
#include "text/grammar/schema.h"

namespace cairn {

// A reference to a rule for the JSON numbers within all of `bounds`. Their digits are limited, and
// only a number without bounds may have an exponent.
std::string number_rule(RuleSet& rules, const std::vector<Schema::Bound>& bounds, bool is_integer);

}  // namespace cairn
