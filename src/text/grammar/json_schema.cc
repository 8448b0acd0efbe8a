#include "text/grammar/json_schema.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "text/grammar/conjunction.h"
#include "text/grammar/number_rules.h"
#include "text/grammar/rule_set.h"
#include "text/grammar/string_rules.h"

namespace cairn {
namespace {

using Json = Schema::Json;

// How far into properties, and among how many branches, oneOf is searched for a difference.
constexpr int kDeepestComparison = 3;
constexpr std::size_t kMostComparedBranches = 256;
// RuleSet's work for keeping a conjunction, which bounds their memory too.
constexpr std::size_t kKeptWork = 32;

unsigned type_of(const Json& scalar) {
  if (scalar.is_number()) {
    const double number = scalar.get<double>();
    return number == std::floor(number) ? Schema::kInteger : Schema::kFraction;
  }
  return scalar.is_null()      ? Schema::kNull
         : scalar.is_boolean() ? Schema::kBoolean
                               : Schema::kString;
}

bool is_within(const Json& number, const Schema::Bound& bound) {
  return number == bound.number ? !bound.is_exclusive : (number < bound.number) == bound.is_upper;
}

class SchemaCompiler {
 public:
  SchemaCompiler(Pointers& unenforced, const Notation& notation, std::size_t& total_work)
      : unenforced_(&unenforced),
        is_json_(notation.mark.empty()),
        rules_(total_work),
        strings_(rules_, unenforced, notation),
        space_(is_json_ ? rules_.define({"", R"(" ")", R"("\n" [ \t]{0,40})"})
                        : rules_.define({""})),
        comma_(R"("," )" + space_) {}

  std::optional<std::string> compile(const Schema& schema, std::string_view name) && {
    Conjunction whole;
    whole.add(&schema);
    const RuleSet::Rule root = rules_.add_rule();
    rules_.add_alternative(root, value(whole));
    for (; !unwritten_.empty(); unwritten_.pop_front()) {
      const auto& [schemas, rule] = *unwritten_.front();
      for (std::string& text : alternatives(schemas)) {
        rules_.add_alternative(rule, std::move(text));
      }
    }
    return rules_.print(root, name);
  }

 private:
  using Values = std::map<Conjunction, RuleSet::Rule>;

  // A reference to the rule for `schemas`, which is written later, so that nothing recurses.
  std::string value(const Conjunction& schemas) {
    rules_.spend(schemas.size());
    const auto [entry, is_new] = values_.try_emplace(schemas);
    if (is_new) {
      rules_.spend(kKeptWork * schemas.size());
      entry->second = rules_.add_rule();
      unwritten_.push_back(&*entry);
    }
    return RuleSet::use(entry->second);
  }

  std::vector<std::string> alternatives(const Conjunction& schemas) {
    if (!schemas.open_choices().empty()) {
      return branches(schemas);
    }
    std::vector<std::string> texts;
    if (const auto* listed = schemas.listed_values()) {
      for (const auto& [spelling, scalar] : *listed) {
        if (allows(schemas, spelling, scalar)) {
          texts.push_back(scalar.is_string() ? strings_.exactly(scalar.get<std::string>())
                                             : gbnf_literal(spelling));
        }
      }
      return texts;
    }
    const unsigned types = schemas.written_types();
    if ((types & Schema::kNull) != 0) {
      texts.emplace_back(R"("null")");
    }
    if ((types & Schema::kBoolean) != 0) {
      texts.insert(texts.end(), {R"("true")", R"("false")"});
    }
    if ((types & Schema::kNumber) != 0) {
      std::vector<Schema::Bound> bounds;
      for (const Schema* part : schemas.parts()) {
        bounds.insert(bounds.end(), part->bounds.begin(), part->bounds.end());
      }
      texts.push_back(number_rule(rules_, bounds, (types & Schema::kFraction) == 0));
    }
    if ((types & Schema::kString) != 0) {
      texts.push_back(strings_.satisfying(schemas.parts(), schemas.count(&Schema::length)));
    }
    if ((types & Schema::kArray) != 0) {
      texts.push_back(fmt::format(R"("[" {} {} "]")", space_, items(schemas)));
    }
    if ((types & Schema::kObject) != 0) {
      texts.push_back(fmt::format(R"("{{" {} {} "}}")", space_, members(schemas)));
    }
    return texts;
  }

  std::vector<std::string> branches(const Conjunction& schemas) {
    const auto [owner, choice] = schemas.open_choices().front();
    std::vector<Conjunction> chosen;
    std::vector<std::string> texts;
    texts.reserve(choice->branches.size());
    for (const Schema* branch : choice->branches) {
      texts.push_back(value(chosen.emplace_back(schemas.choosing(branch))));
    }
    if (choice->is_exclusive && !exclude_each_other(chosen)) {
      unenforced_->insert(owner->pointer + "/oneOf");
    }
    return texts;
  }

  // What stands between an array's brackets, built from the back.
  std::string items(const Conjunction& schemas) {
    const Schema::Count count = schemas.count(&Schema::item_count);
    if (count.least > count.most) {
      return rules_.define({});
    }
    const auto single = static_cast<std::uint32_t>(
        std::min<std::size_t>(std::max<std::size_t>(schemas.prefix_length(), 1), count.most));
    const auto or_end = [&](std::uint32_t written, std::vector<std::string> texts) {
      texts.resize(texts.size() + (written >= count.least ? 1 : 0));
      return rules_.define(texts);
    };
    std::vector<std::string> more;
    if (count.most > single) {
      more = {gbnf_repeat(comma_ + " " + value(schemas.item(single)),
                          std::max(count.least, single + 1) - single,
                          count.most == Grammar::kUnbounded ? count.most : count.most - single)};
    }
    for (std::uint32_t written = single; written > 0; --written) {
      rules_.spend(schemas.size());
      const std::string rest = value(schemas.item(written - 1)) + " " + or_end(written, more);
      more = {written == 1 ? rest + " " + space_ : comma_ + " " + rest};
    }
    return or_end(0, more);
  }

  std::vector<std::pair<std::string, bool>> names_of(const Conjunction& schemas) {
    for (const Schema* part : schemas.parts()) {
      for (const auto* names : {&part->property_order, &part->required}) {
        for (const std::string& name : *names) {
          rules_.spend_on(name);
        }
      }
    }
    return schemas.members();
  }

  // What stands between an object's braces, built from the back. For each place there is a rule
  // for when nothing has been written, and one for when something has.
  std::string members(const Conjunction& schemas) {
    const auto member = [&](const std::string& key, const std::string* name) {
      rules_.spend(schemas.size());
      return rules_.define(
          {fmt::format(R"({} ":" {} {})", key, space_, value(schemas.member(name)))});
    };
    std::vector<std::pair<std::string, bool>> names = names_of(schemas);
    if (!is_json_) {
      // As Jinja's dictsort does.
      std::ranges::stable_sort(names, {}, [](const auto& name) { return lower_case(name.first); });
    }
    std::vector<std::string> from_start = {""};
    std::vector<std::string> continuing = {space_};
    const Conjunction others = schemas.member(nullptr);
    rules_.spend(others.size());
    if (schemas.writes_other_members() && others.allowed_types() != 0) {
      const auto listed = names | std::views::keys;
      const std::string other =
          member(strings_.key_other_than({listed.begin(), listed.end()}), nullptr);
      from_start.push_back(fmt::format("{0} ({1} {0})* {2}", other, comma_, space_));
      continuing.push_back(fmt::format("({} {})+ {}", comma_, other, space_));
    }
    for (const auto& [name, is_required] : names | std::views::reverse) {
      const std::string after = rules_.define(continuing);
      const std::string written = member(strings_.key(name), &name) + " " + after;
      const std::string skipped = rules_.define(from_start);
      from_start = {written};
      continuing = {comma_ + " " + written};
      if (!is_required) {
        from_start.push_back(skipped);
        continuing.push_back(after);
      }
    }
    return rules_.define(from_start);
  }

  // Open choices are left out of account.
  bool allows(const Conjunction& schemas, const std::string& spelling, const Json& scalar) {
    rules_.spend(schemas.size() * (1 + spelling.size() / RuleSet::kBytesPerWork));
    return std::ranges::all_of(schemas.parts(), [&](const Schema* part) {
      const auto holds = [&](const Schema::Bound& bound) { return is_within(scalar, bound); };
      return (part->types & type_of(scalar)) != 0 &&
             (!part->values || part->values->contains(spelling)) &&
             (!scalar.is_number() || std::ranges::all_of(part->bounds, holds)) &&
             (!scalar.is_string() || strings_.satisfies(scalar.get<std::string>(), *part));
    });
  }

  bool exclude_each_other(const std::vector<Conjunction>& chosen) {
    if (chosen.size() > kMostComparedBranches) {
      return false;
    }
    for (const Conjunction& written : chosen) {
      for (const Conjunction& other : chosen) {
        if (&written != &other && !excludes(written, other, true, 0)) {
          return false;
        }
      }
    }
    return true;
  }

  // True only if nothing that is written for `written` satisfies `other`. What is written is less
  // than what is allowed, but that can be relied on only if no choice can still add to it.
  bool excludes(const Conjunction& written, const Conjunction& other, bool is_settled, int depth) {
    if (!rules_.has_spare_work()) {
      return false;
    }
    rules_.spend(written.size() + other.size());
    const auto* listed = written.listed_values();
    listed = listed != nullptr ? listed : other.listed_values();
    if (listed != nullptr) {
      return std::ranges::none_of(*listed, [&](const auto& entry) {
        return allows(written, entry.first, entry.second) &&
               allows(other, entry.first, entry.second);
      });
    }
    is_settled = is_settled && written.open_choices().empty();
    const unsigned shared =
        (is_settled ? written.written_types() : written.allowed_types()) & other.allowed_types();
    if (shared != Schema::kObject || depth == kDeepestComparison) {
      return shared == 0;
    }
    const std::vector<std::pair<std::string, bool>> own = names_of(written);
    const auto own_names = own | std::views::keys;
    const std::set<std::string_view> known(own_names.begin(), own_names.end());
    const auto differs = [&](const std::pair<std::string, bool>& member) {
      const auto& [name, is_required] = member;
      return is_required && rules_.has_spare_work() &&
             ((is_settled && !written.writes_other_members() && !known.contains(name)) ||
              excludes(written.member(&name), other.member(&name), is_settled, depth + 1));
    };
    return std::ranges::any_of(own, differs) || std::ranges::any_of(names_of(other), differs);
  }

  Pointers* unenforced_;
  bool is_json_;
  RuleSet rules_;
  StringRules strings_;
  std::string space_;  // Bounded, so that a weak model cannot pad for ever.
  std::string comma_;
  Values values_;
  std::deque<const Values::value_type*> unwritten_;
};

}  // namespace

std::vector<std::string> append_schema_rules(std::string& grammar, std::string_view name,
                                             const Json& document, std::string_view pointer,
                                             const Notation& notation, std::size_t* total_work) {
  std::size_t own_work = 0;
  std::size_t& work = total_work != nullptr ? *total_work : own_work;
  Pointers unenforced;
  const std::deque<Schema> schemas = read_schemas(document, pointer, unenforced, work);
  const std::optional<std::string> rules =
      SchemaCompiler(unenforced, notation, work).compile(schemas[0], name);
  if (!rules) {
    fail(ErrorCode::kInvalidArgument,
         "no value satisfies the schema; look for types or bounds that contradict each other, an "
         "empty enum, or a required property that is forbidden or recurses without end");
  }
  grammar += grammar.empty() || grammar.ends_with('\n') ? "" : "\n";
  grammar += *rules;
  return {unenforced.begin(), unenforced.end()};
}

}  // namespace cairn
