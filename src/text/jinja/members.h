#pragma once

#include "text/jinja/value.h"

namespace cairn::jinja {

// `object.name`: a method if there is one, or else an entry.
Value get_attribute(const Value& object, const Value& name);

// `object[key]`: an entry if there is one, or else a method.
Value get_item(const Value& object, const Value& key);

}  // namespace cairn::jinja
