#include "text/jinja/template.h"

#include <optional>

#include "text/jinja/interpreter.h"
#include "text/jinja/parser.h"

namespace cairn::jinja {
namespace {

template <class Work>
auto naming_the_line(Work work) {
  int line = 1;
  try {
    return work(line);
  } catch (const Error& error) {
    fail(error.code(), "chat template, line {}: {}", line, error.what());
  }
}

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    reject("the chat template is longer than {} MiB", kMaxSourceBytes >> 20);
  }
  program_ = naming_the_line([&](int& line) { return parse(source, line); });
}

MarkedText Template::render(const Dict& variables, std::size_t most_steps) const {
  std::optional<Budget> own_budget;
  if (Budget::active() == nullptr) {
    own_budget.emplace(most_steps);
  }
  return naming_the_line([&](int& line) { return interpret(program_, variables, line); });
}

}  // namespace cairn::jinja
