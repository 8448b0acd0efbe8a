#include "text/jinja/value.h"

#include <algorithm>
#include <array>

#include "text/jinja/loop.h"

namespace cairn::jinja {
namespace {

constexpr std::size_t kAllocationOverhead = 128;
constexpr std::size_t kSmallDict = 12;
constexpr Integer kIntegerLimit = Integer{1} << 64;

template <class Contents>
struct Counted {
  Contents contents;
  Reservation memory;
};

template <class Contents>
std::shared_ptr<void> counted(Contents contents, std::size_t bytes) {
  spend_on_bytes(kAllocationOverhead + bytes);
  auto holder = std::make_shared<Counted<Contents>>();
  holder->memory.resize(kAllocationOverhead + bytes);
  holder->contents = std::move(contents);
  return holder;
}

template <class Contents>
const Contents& contents_of(const std::shared_ptr<void>& holder) {
  return static_cast<const Counted<Contents>*>(holder.get())->contents;
}

// No less than the marks of any `length` bytes of `text` take.
std::size_t bytes_of_marks(const MarkedText& text, std::size_t length) {
  return std::min(text.template_ranges().size(), length) * sizeof(MarkedText::Range) +
         std::min(text.spans().size(), length) * sizeof(MarkedText::Span);
}

std::size_t footprint(const MarkedText& text) {
  return text.size() + bytes_of_marks(text, text.size());
}

bool same_key(const Value& left, const Value& right) {
  if (left.is_string() && right.is_string()) {
    return left.str() == right.str();
  }
  if (left.is_integral() && right.is_integral()) {
    return left.as_integer() == right.as_integer();
  }
  if (left.is_number() && right.is_number()) {
    return left.as_real() == right.as_real();
  }
  return left.kind() == right.kind();
}

}  // namespace

Value Value::undefined(const Value& name) {
  return Value(Kind::kUndefined, name.is_string() ? name.contents_ : nullptr);
}

Value Value::none() {
  return Value(Kind::kNone);
}

Value Value::boolean(bool truth) {
  Value value(Kind::kBoolean);
  value.integer_ = truth ? 1 : 0;
  return value;
}

Value Value::integer(Integer number) {
  if (number <= -kIntegerLimit || number >= kIntegerLimit) {
    reject("an integer needs more than 64 bits");
  }
  Value value(Kind::kInteger);
  value.integer_ = number;
  return value;
}

Value Value::real(double number) {
  Value value(Kind::kFloat);
  value.real_ = number;
  return value;
}

Value Value::string(MarkedText text) {
  const std::size_t bytes = footprint(text);
  return Value(Kind::kString, counted(std::move(text), bytes));
}

Value Value::plain(std::string_view text) {
  return string(MarkedText::from_request(std::string(text)));
}

Value Value::list(List items, Kind kind) {
  Value value(kind);
  for (const Value& item : items) {
    value.contain(item);
  }
  value.contents_ = counted(std::move(items), 0);  // The items count themselves.
  return value;
}

Value Value::dict(std::shared_ptr<Dict> entries) {
  Value value(Kind::kDict, std::move(entries));
  for (const auto& [key, item] : value.entries()) {
    value.contain(item);
  }
  return value;
}

Value Value::name_space(Dict& entries) {
  return Value(Kind::kNamespace, std::shared_ptr<void>(std::shared_ptr<void>(), &entries));
}

Value Value::loop(std::shared_ptr<Loop> state) {
  Value value(Kind::kLoop, std::move(state));
  value.contain(value.as_loop().source());
  return value;
}

Value Value::function(Function body, const Value& receiver) {
  Value value(Kind::kFunction, counted(std::move(body), sizeof(Value)));
  value.contain(receiver);
  return value;
}

void Value::contain(const Value& part) {
  nesting_ = std::max(nesting_, part.nesting_ + 1);
  if (nesting_ > kMaxNesting) {
    reject("a value is nested more than {} levels deep", kMaxNesting);
  }
}

bool Value::truthy() const {
  switch (kind_) {
    case Kind::kUndefined:
    case Kind::kNone:
      return false;
    case Kind::kBoolean:
    case Kind::kInteger:
    case Kind::kFloat:
      return as_real() != 0;
    case Kind::kString:
      return !text().empty();
    case Kind::kList:
    case Kind::kTuple:
    case Kind::kView:
      return !items().empty();
    case Kind::kDict:
      return entries().size() != 0;
    default:
      return true;
  }
}

Integer Value::as_integer() const {
  if (!is_integral()) {
    reject_as("an integer");
  }
  return integer_;
}

double Value::as_real() const {
  if (!is_number()) {
    reject_as("a number");
  }
  return is(Kind::kFloat) ? real_ : static_cast<double>(integer_);
}

const MarkedText& Value::text() const {
  if (!is_string()) {
    reject_as("a string");
  }
  return contents_of<MarkedText>(contents_);
}

const List& Value::items() const {
  if (!has_items()) {
    reject_as("a list");
  }
  return contents_of<List>(contents_);
}

const Dict& Value::entries() const {
  if (!is(Kind::kDict)) {
    reject_as("a dict");
  }
  return *static_cast<const Dict*>(contents_.get());
}

Dict& Value::namespace_entries() const {
  if (!is(Kind::kNamespace)) {
    reject_as("a namespace");
  }
  return *static_cast<Dict*>(contents_.get());
}

Loop& Value::as_loop() const {
  if (!is(Kind::kLoop)) {
    reject_as("a loop");
  }
  return *static_cast<Loop*>(contents_.get());
}

Value Value::call(const Arguments& arguments) const {
  if (!is(Kind::kFunction)) {
    reject_as("a function");
  }
  return contents_of<Function>(contents_)(arguments);
}

Value Value::with_markup(bool markup) const {
  Value value = *this;
  value.markup_ = markup;
  return value;
}

const char* Value::type_name() const {
  static constexpr std::array kNames = {"an undefined value",
                                        "none",
                                        "a boolean",
                                        "an integer",
                                        "a float",
                                        "a string",
                                        "a list",
                                        "a tuple",
                                        "a dict view",
                                        "a generator",
                                        "a dict",
                                        "a namespace",
                                        "a loop",
                                        "a function"};
  return kNames.at(static_cast<std::size_t>(kind_));
}

void Value::reject_as(std::string_view expected) const {
  if (is_undefined() && contents_) {
    reject("expected {}, but {:?} is undefined", expected,
           contents_of<MarkedText>(contents_).str().substr(0, 100));
  }
  reject("expected {}, got {}", expected, type_name());
}

Dict::Dict() {
  memory_.resize(sizeof(Dict) + kAllocationOverhead);
}

std::size_t Dict::position_of(const Value& key) const {
  const std::size_t key_steps = key.is_string() ? key.str().size() / 64 : 0;
  if (key.is_string() && entries_.size() > kSmallDict) {
    spend(1 + key_steps * kSmallDict);
    const auto found = string_positions_.find(key.str());
    return found == string_positions_.end() ? entries_.size() : found->second;
  }
  spend(entries_.size() / kSmallDict + entries_.size() * key_steps);
  std::size_t position = 0;
  while (position < entries_.size() && !same_key(entries_[position].first, key)) {
    ++position;
  }
  return position;
}

const Value* Dict::find(const Value& key) const {
  const std::size_t position = position_of(key);
  return position == entries_.size() ? nullptr : &entries_[position].second;
}

void Dict::set(const Value& key, Value value) {
  if (!key.is_string() && !key.is_number() && !key.is_none()) {
    key.reject_as("a string or a number as a key");
  }
  if (const std::size_t position = position_of(key); position < entries_.size()) {
    entries_[position].second = std::move(value);
    return;
  }
  memory_.resize((entries_.size() + 2) * (sizeof(Entry) + kAllocationOverhead));
  entries_.emplace_back(key, std::move(value));
  if (entries_.size() <= kSmallDict) {
    return;
  }
  const std::size_t first_new = entries_.size() == kSmallDict + 1 ? 0 : entries_.size() - 1;
  for (std::size_t position = first_new; position < entries_.size(); ++position) {
    if (entries_[position].first.is_string()) {
      string_positions_.emplace(entries_[position].first.str(), position);
    }
  }
}

const Value* Arguments::find(std::size_t position, std::string_view name) const {
  if (position < positional.size()) {
    return &positional[position];
  }
  spend(named.size());
  for (const auto& [key, value] : named) {
    if (key.str() == name) {
      return &value;
    }
  }
  return nullptr;
}

Value Arguments::get(std::size_t position, std::string_view name, const Value& fallback) const {
  const Value* value = find(position, name);
  return value != nullptr ? *value : fallback;
}

Value Arguments::required(std::size_t position, std::string_view name) const {
  const Value* value = find(position, name);
  if (value == nullptr) {
    reject("the argument '{}' is missing", name);
  }
  return *value;
}

void TextBuilder::make_room(std::size_t bytes, std::size_t marks) {
  if (bytes > kMaxTextBytes - text_.size()) {
    reject("a text grows past {} MiB", kMaxTextBytes >> 20);
  }
  spend_on_bytes(bytes + marks);
  memory_.resize(footprint(text_) + bytes + marks);
}

void TextBuilder::append(const MarkedText& text, std::size_t begin, std::size_t end) {
  make_room(end - begin, bytes_of_marks(text, end - begin));
  text_.append(text, begin, end);
}

void TextBuilder::append(std::string_view text, bool from_template) {
  make_room(text.size(), 0);
  text_.append(text, from_template);
}

void TextBuilder::attribute(std::size_t begin, Origin origin) {
  const auto later = std::ranges::upper_bound(text_.spans(), begin, {}, &MarkedText::Span::end);
  spend(1 + static_cast<std::size_t>(text_.spans().end() - later));
  text_.attribute(begin, origin);
}

Value TextBuilder::finish() {
  memory_.resize(0);
  return Value::string(std::exchange(text_, {}));
}

}  // namespace cairn::jinja
