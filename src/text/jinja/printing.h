#pragma once

#include "text/jinja/value.h"

// Values as strings. Strings inside keep their marks; digits and punctuation added here never
// count as template text, since a request may have chosen them.
namespace cairn::jinja {

// Python's str() and repr().
Value to_string(const Value& value);
Value to_repr(const Value& value);

// Hugging Face's tojson(ensure_ascii=False, indent=None, separators=None, sort_keys=False).
Value to_json(const Value& value, const Arguments& arguments);

}  // namespace cairn::jinja
