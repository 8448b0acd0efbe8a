#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/code_points.h"

namespace cairn {

// GBNF rules while they are being generated. An alternative is GBNF text with references from
// use() in it. One that refers to a rule that matches nothing is dropped, even if the reference is
// optional, so the finished grammar has no dead ends. Throws kInvalidArgument when too large.
class RuleSet {
 public:
  using Rule = std::size_t;
  static constexpr std::size_t kBytesPerWork = 32;

  // It adds its work to `total_work`, which it borrows.
  explicit RuleSet(std::size_t& total_work) : total_work_(&total_work) {}

  Rule add_rule();
  void add_alternative(Rule rule, std::string text);
  static std::string use(Rule rule);
  // A reference to a rule with these alternatives, which is shared by all who ask for them.
  std::string define(const std::vector<std::string>& alternatives);

  // Counts work that adds no text, in units of about one allocation.
  void spend(std::size_t work);
  // For copying or comparing `text`.
  void spend_on(std::string_view text) { spend(1 + text.size() / kBytesPerWork); }
  // Whether there is work, or work and room, to spare for what could be done without.
  bool has_spare_work() const;
  bool has_spare_room() const;

  // `root` under `name`, with the rules that it needs. Absent if it matches nothing.
  std::optional<std::string> print(Rule root, std::string_view name) const;

 private:
  std::vector<std::vector<std::string_view>> live_alternatives() const;

  std::vector<std::vector<std::string>> rules_;
  std::map<std::vector<std::string>, Rule> shared_;
  std::size_t bytes_ = 0;
  std::size_t work_ = 0;
  std::size_t* total_work_;
};

[[noreturn]] void fail_schema_too_large();

// `points` is not empty.
std::string gbnf_class(const CodePoints& points);
std::string gbnf_repeat(std::string_view item, std::uint32_t least, std::uint32_t most);

}  // namespace cairn
