#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace cairn::jinja {

// A Jinja template with the settings that Hugging Face uses for chat. Text that the template
// itself holds comes out marked as such. Any thread may call it. Both functions throw
// kInvalidArgument, naming the line.
class Template {
 public:
  explicit Template(std::string_view source);

  // A Budget that the caller has made counts in place of `most_steps`.
  MarkedText render(const Dict& variables, std::size_t most_steps) const;

 private:
  Block program_;
};

}  // namespace cairn::jinja
