#pragma once

#include "text/jinja/value.h"

// Python's format strings. The pattern and the strings put into it keep their marks.
namespace cairn::jinja {

// `pattern % values`, with %s, %r, %d, %f and %%, and str.format with plain fields.
Value format_percent(const MarkedText& pattern, const Value& values);
Value format_braces(const MarkedText& pattern, const Arguments& arguments);

}  // namespace cairn::jinja
