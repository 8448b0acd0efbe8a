#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/budget.h"
#include "text/marked_text.h"

namespace cairn::jinja {

class Dict;
class Loop;
class Value;
struct Arguments;

using List = MeteredVector<Value>;
using Function = std::function<Value(const Arguments&)>;
// Holds every signed and unsigned 64-bit number of JSON, and sums of them.
using Integer = __int128;

// A Python value. Copies share their contents. Only namespaces and loops change, and those stay
// inside one rendering, so threads may share the rest. Accessors throw for the wrong kind.
class Value {
 public:
  enum class Kind : std::uint8_t {
    kUndefined,
    kNone,
    kBoolean,
    kInteger,
    kFloat,
    kString,
    kList,
    kTuple,
    kView,       // What a dict's keys(), values() and items() return.
    kGenerator,  // What select, map and their kin return: always true, and no sequence.
    kDict,
    kNamespace,
    kLoop,
    kFunction,
  };

  Value() = default;
  // Error messages quote `name` if it is a string.
  static Value undefined(const Value& name);
  static Value none();
  static Value boolean(bool truth);
  static Value integer(Integer number);
  static Value real(double number);
  static Value string(MarkedText text);
  // A string that yields no control tokens.
  static Value plain(std::string_view text);
  static Value list(List items, Kind kind = Kind::kList);
  static Value dict(std::shared_ptr<Dict> entries);
  // Borrows `entries`, because namespaces can form cycles.
  static Value name_space(Dict& entries);
  static Value loop(std::shared_ptr<Loop> state);
  // `receiver` is whatever value `body` holds on to.
  static Value function(Function body, const Value& receiver);
  static Value function(Function body) { return function(std::move(body), Value()); }

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_undefined() const { return is(Kind::kUndefined); }
  bool is_none() const { return is(Kind::kNone); }
  bool is_string() const { return is(Kind::kString); }
  bool is_integral() const { return is(Kind::kBoolean) || is(Kind::kInteger); }
  bool is_number() const { return is_integral() || is(Kind::kFloat); }
  bool is_sequence() const { return is(Kind::kList) || is(Kind::kTuple); }
  bool has_items() const { return is_sequence() || is(Kind::kView) || is(Kind::kGenerator); }
  bool truthy() const;

  Integer as_integer() const;
  double as_real() const;
  const MarkedText& text() const;
  const std::string& str() const { return text().str(); }
  const List& items() const;
  const Dict& entries() const;
  Dict& namespace_entries() const;
  Loop& as_loop() const;
  Value call(const Arguments& arguments) const;

  // Python's Markup: a string that escapes HTML in whatever is added to it.
  bool is_markup() const { return markup_; }
  Value with_markup(bool markup) const;

  bool shares_contents_with(const Value& other) const { return contents_ == other.contents_; }
  const char* type_name() const;
  [[noreturn]] void reject_as(std::string_view expected) const;

 private:
  explicit Value(Kind kind, std::shared_ptr<void> contents = nullptr)
      : contents_(std::move(contents)), kind_(kind) {}
  void contain(const Value& part);

  std::shared_ptr<void> contents_;
  Integer integer_ = 0;
  double real_ = 0;
  int nesting_ = 0;  // Bounded, because comparing, printing and destroying recurse.
  Kind kind_ = Kind::kUndefined;
  bool markup_ = false;
};

// Entries in the order of insertion. Keys are strings, numbers, booleans or none.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  Dict();
  // Null when absent. The result lasts until the next change.
  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);

  std::size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  // What a loop writes for this dict gets this origin, unless it has another.
  std::optional<Origin> frame;

 private:
  std::size_t position_of(const Value& key) const;

  std::vector<Entry> entries_;
  std::map<std::string_view, std::size_t> string_positions_;  // Empty while the dict is small.
  Reservation memory_;
};

struct Arguments {
  List positional;
  MeteredVector<Dict::Entry> named;

  // The parameter at `position`, which a caller may also pass by `name`.
  Value get(std::size_t position, std::string_view name, const Value& fallback) const;
  Value required(std::size_t position, std::string_view name) const;
  const Value* find(std::size_t position, std::string_view name) const;
};

// Joins strings within the budget, keeping their marks.
class TextBuilder {
 public:
  void append(const MarkedText& text) { append(text, 0, text.size()); }
  void append(const MarkedText& text, std::size_t begin, std::size_t end);
  void append(std::string_view text, bool from_template = false);
  std::size_t size() const { return text_.size(); }
  void attribute(std::size_t begin, Origin origin);
  Value finish();

 private:
  void make_room(std::size_t bytes, std::size_t marks);

  MarkedText text_;
  Reservation memory_;
};

}  // namespace cairn::jinja
