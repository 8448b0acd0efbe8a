#include "text/jinja/loop.h"

namespace cairn::jinja {

bool Loop::has_item(std::size_t index) {
  const List& items = source_.items();
  if (!filter_) {
    return index < items.size();
  }
  while (accepted_.size() <= index && scanned_ < items.size()) {
    const std::size_t position = scanned_++;
    if (filter_(items[position])) {
      accepted_.push_back(position);
    }
  }
  return index < accepted_.size();
}

Value Loop::item_at(std::size_t index) {
  return has_item(index) ? source_.items()[filter_ ? accepted_[index] : index] : Value();
}

std::size_t Loop::length() {
  has_item(source_.items().size());
  return filter_ ? accepted_.size() : source_.items().size();
}

bool Loop::advance() {
  if (!has_item(visited_)) {
    return false;
  }
  ++visited_;
  return true;
}

Value Loop::attribute(const Value& name) {
  const std::string& wanted = name.str();
  if (wanted == "index" || wanted == "index0") {
    return Value::integer(visited_ - (wanted == "index" ? 0 : 1));
  }
  if (wanted == "first") {
    return Value::boolean(visited_ == 1);
  }
  if (wanted == "last") {
    return Value::boolean(!has_item(visited_));
  }
  if (wanted == "previtem" && visited_ > 1) {
    return item_at(visited_ - 2);
  }
  if (wanted == "nextitem" && has_item(visited_)) {
    return item_at(visited_);
  }
  if (wanted == "length") {
    return Value::integer(length());
  }
  if (wanted == "revindex" || wanted == "revindex0") {
    return Value::integer(length() - visited_ + (wanted == "revindex" ? 1 : 0));
  }
  if (wanted == "depth" || wanted == "depth0") {
    return Value::integer(wanted == "depth" ? 1 : 0);
  }
  if (wanted == "cycle") {
    return Value::function([index = visited_ - 1](const Arguments& arguments) {
      if (arguments.positional.empty()) {
        reject("loop.cycle needs something to cycle through");
      }
      return arguments.positional[index % arguments.positional.size()];
    });
  }
  return Value::undefined(name);
}

}  // namespace cairn::jinja
