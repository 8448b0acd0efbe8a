#include "text/grammar/conjunction.h"

#include <algorithm>
#include <tuple>

namespace cairn {

void Conjunction::add(const Schema* schema) {
  if (schema == nullptr || !added_.insert(schema).second) {
    return;
  }
  // What a schema extends comes first, and so do its properties.
  for (const Schema* part : schema->all_of) {
    add(part);
  }
  if (schema->types != Schema::kAnyType || schema->implied_types != 0 || schema->values) {
    parts_.push_back(schema);
  }
  for (const Schema::Choice& choice : schema->choices) {
    open_choices_.push_back({schema, &choice});
  }
}

Conjunction Conjunction::choosing(const Schema* branch) const {
  Conjunction chosen = *this;
  chosen.open_choices_.erase(chosen.open_choices_.begin());
  chosen.add(branch);
  return chosen;
}

unsigned Conjunction::allowed_types() const {
  unsigned types = Schema::kAnyType;
  for (const Schema* part : parts_) {
    types &= part->types;
  }
  return types;
}

unsigned Conjunction::written_types() const {
  unsigned implied = 0;
  for (const Schema* part : parts_) {
    implied |= part->implied_types;
  }
  return allowed_types() == Schema::kAnyType && implied != 0 ? implied : allowed_types();
}

const std::map<std::string, Schema::Json>* Conjunction::listed_values() const {
  const std::map<std::string, Schema::Json>* shortest = nullptr;
  for (const Schema* part : parts_) {
    if (part->values && (shortest == nullptr || part->values->size() < shortest->size())) {
      shortest = &*part->values;
    }
  }
  return shortest;
}

Schema::Count Conjunction::count(Schema::Count Schema::* keyword) const {
  Schema::Count count;
  for (const Schema* part : parts_) {
    count = {std::max(count.least, (part->*keyword).least),
             std::min(count.most, (part->*keyword).most)};
  }
  return count;
}

std::size_t Conjunction::prefix_length() const {
  std::size_t length = 0;
  for (const Schema* part : parts_) {
    length = std::max(length, part->prefix_items.size());
  }
  return length;
}

Conjunction Conjunction::item(std::size_t index) const {
  Conjunction item;
  for (const Schema* part : parts_) {
    item.add(index < part->prefix_items.size() ? part->prefix_items[index] : part->items);
  }
  return item;
}

std::vector<std::pair<std::string, bool>> Conjunction::members() const {
  std::vector<std::pair<std::string, bool>> members;
  std::map<std::string_view, std::size_t> places;
  for (const bool is_required : {false, true}) {
    for (const Schema* part : parts_) {
      for (const std::string& name : is_required ? part->required : part->property_order) {
        const auto [place, is_new] = places.emplace(name, members.size());
        if (is_new) {
          members.emplace_back(name, false);
        }
        members[place->second].second = is_required;
      }
    }
  }
  return members;
}

bool Conjunction::writes_other_members() const {
  return std::ranges::none_of(parts_, &Schema::lists_properties) ||
         std::ranges::any_of(parts_, [](auto* part) { return part->other_properties != nullptr; });
}

Conjunction Conjunction::member(const std::string* name) const {
  Conjunction member;
  for (const Schema* part : parts_) {
    const auto listed = name == nullptr ? part->properties.end() : part->properties.find(*name);
    member.add(listed == part->properties.end() ? part->other_properties : listed->second);
  }
  return member;
}

// Choices that are made are implied by the parts, so added_ does not change the meaning.
bool Conjunction::operator<(const Conjunction& other) const {
  return std::tie(parts_, open_choices_) < std::tie(other.parts_, other.open_choices_);
}

}  // namespace cairn
