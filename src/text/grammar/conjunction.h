#pragma once

#include <compare>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "text/grammar/schema.h"

namespace cairn {

// The schemas that one value must satisfy together, with the choices among them still to be made.
// Merging them only when a value is reached lets allOf and anyOf meet recursive references.
class Conjunction {
 public:
  struct OpenChoice {
    const Schema* owner;
    const Schema::Choice* choice;

    auto operator<=>(const OpenChoice&) const = default;
  };

  // Null adds nothing.
  void add(const Schema* schema);

  const std::vector<const Schema*>& parts() const { return parts_; }
  const std::vector<OpenChoice>& open_choices() const { return open_choices_; }
  // With the first open choice made.
  Conjunction choosing(const Schema* branch) const;
  // How many schemas went into it, as a measure of the work of using it.
  std::size_t size() const { return 1 + added_.size() + open_choices_.size(); }

  unsigned allowed_types() const;
  // Where no type is stated, only those that the keywords speak of.
  unsigned written_types() const;
  // A list that holds every value allowed, if there is one.
  const std::map<std::string, Schema::Json>* listed_values() const;
  Schema::Count count(Schema::Count Schema::* keyword) const;

  std::size_t prefix_length() const;
  Conjunction item(std::size_t index) const;

  // The names that are listed or required, in order, and whether each is required.
  std::vector<std::pair<std::string, bool>> members() const;
  // Whether other names are written. A list of properties closes an object unless it says more.
  bool writes_other_members() const;
  // Null stands for any name that members() lacks.
  Conjunction member(const std::string* name) const;

  bool operator<(const Conjunction& other) const;

 private:
  std::set<const Schema*> added_;
  std::vector<const Schema*> parts_;  // Those that constrain the value themselves.
  std::vector<OpenChoice> open_choices_;
};

}  // namespace cairn
