#pragma once

#include <cstddef>
#include <functional>
#include <utility>

#include "text/jinja/value.h"

namespace cairn::jinja {

// The `loop` variable. A loop's `if` sees each item as late as possible, as in Jinja2, since the
// body may change what it tests.
class Loop {
 public:
  using Filter = std::function<bool(const Value&)>;

  // `source` has items. `filter` may be empty.
  Loop(Value source, Filter filter) : source_(std::move(source)), filter_(std::move(filter)) {}

  const Value& source() const { return source_; }

  // Moves to the next item, or returns false at the end.
  bool advance();
  Value item() { return item_at(visited_ - 1); }
  std::size_t visited() const { return visited_; }

  // Ends the use of `filter`, which may then dangle.
  void close() { scanned_ = source_.items().size(); }

  // Such as index or previtem.
  Value attribute(const Value& name);

 private:
  bool has_item(std::size_t index);
  Value item_at(std::size_t index);
  std::size_t length();

  Value source_;
  Filter filter_;
  MeteredVector<std::size_t> accepted_;  // Positions in the source that passed the filter.
  std::size_t scanned_ = 0;
  std::size_t visited_ = 0;
};

}  // namespace cairn::jinja
