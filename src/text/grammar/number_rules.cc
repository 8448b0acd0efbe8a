#include "text/grammar/number_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

namespace cairn {
namespace {

// Before the point and after it, unless a bound has more. It holds any 64-bit integer.
constexpr std::size_t kUsualDigits = 20;
constexpr std::size_t kLongestDouble = 400;

// A whole number of the smallest unit that is written. The digits have no leading zero.
struct Units {
  bool is_negative = false;
  std::string digits;

  Units operator-() const { return {!is_negative && !digits.empty(), digits}; }

  bool operator<(const Units& other) const {
    if (is_negative != other.is_negative) {
      return is_negative;
    }
    const auto size = [](const Units& units) {
      return std::pair(units.digits.size(), std::string_view(units.digits));
    };
    return is_negative ? size(other) < size(*this) : size(*this) < size(other);
  }

  Units plus_one() const {
    std::string sum = "0" + digits;
    const std::size_t last = sum.find_last_not_of(is_negative ? '0' : '9');
    sum[last] = static_cast<char>(sum[last] + (is_negative ? -1 : 1));
    sum = sum.substr(0, last + 1) + std::string(sum.size() - last - 1, is_negative ? '9' : '0');
    sum.erase(0, sum.find_first_not_of('0'));
    return {is_negative && !sum.empty(), sum};
  }
};

std::string decimal_text(const Schema::Json& number) {
  if (number.is_number_integer()) {
    return number.dump();
  }
  std::array<char, kLongestDouble> text{};
  return {
      text.data(),
      std::to_chars(text.begin(), text.end(), number.get<double>(), std::chars_format::fixed).ptr};
}

std::size_t places_of(std::string_view decimal) {
  return decimal.size() - std::min(decimal.find('.'), decimal.size() - 1) - 1;
}

// The allowed number that is nearest to `bound`.
Units nearest_within(Schema::Bound bound, std::size_t places) {
  // A reader rounds to a double, so a fraction has to be a whole step of those away.
  if (bound.is_exclusive && places > 0) {
    const double next =
        std::nextafter(bound.number.get<double>(), bound.is_upper ? -HUGE_VAL : HUGE_VAL);
    if (std::isfinite(next)) {
      bound = {next, bound.is_upper, false};
    }
  }
  std::string digits = decimal_text(bound.number);
  // An upper bound is a lower bound of the negated numbers.
  const bool is_negative = digits.starts_with('-') != bound.is_upper;
  const std::size_t given_places = places_of(digits);
  std::erase_if(digits, [](char digit) { return digit == '-' || digit == '.'; });
  const std::size_t kept = digits.size() - given_places + places;
  const bool is_exact = digits.find_first_not_of('0', kept) == std::string::npos;
  digits.resize(kept, '0');
  digits.erase(0, digits.find_first_not_of('0'));
  Units least{is_negative && !digits.empty(), digits};
  if (is_exact ? bound.is_exclusive : !is_negative) {
    least = least.plus_one();
  }
  return bound.is_upper ? -least : least;
}

// Spells the numbers without a sign between two bounds, a digit at a time.
class RangeWriter {
 public:
  RangeWriter(RuleSet& rules, std::size_t places) : rules_(&rules), places_(places) {}

  std::string between(std::string low, std::string high) {
    for (std::string* digits : {&low, &high}) {
      digits->insert(0, places_ + 1 - std::min(digits->size(), places_ + 1), '0');
    }
    if (low.size() == high.size()) {
      return rest(low, high, low.size());
    }
    std::vector<std::string> alternatives = {
        rest(low, std::string(low.size(), '9'), low.size()),
        rest("1" + std::string(high.size() - 1, '0'), high, high.size())};
    if (low.size() + 1 < high.size()) {
      alternatives.push_back(fmt::format("[1-9] [0-9]{{{},{}}} {}", low.size() - places_,
                                         high.size() - places_ - 2, any_digits(places_)));
    }
    return rules_->define(alternatives);
  }

 private:
  std::string any_digits(std::size_t left) const {
    if (left < places_) {
      return fmt::format("[0-9]{{0,{}}}", left);
    }
    return (left > places_ ? fmt::format("[0-9]{{{}}} ", left - places_) : "") +
           (places_ > 0 ? fmt::format(R"(("." [0-9]{{1,{}}})?)", places_) : "");
  }

  // The last `left` digits. A bound that is empty has been left behind by an earlier digit.
  std::string rest(std::string_view low, std::string_view high, std::size_t left) {
    const bool low_binds = low.find_first_not_of('0') != std::string_view::npos;
    const bool high_binds = high.find_first_not_of('9') != std::string_view::npos;
    if (!low_binds && !high_binds) {
      return any_digits(left);
    }
    std::vector<std::string> alternatives;
    if (left <= places_ && !low_binds) {
      alternatives.emplace_back();
    }
    const auto add = [&](int first, int last, std::string_view low_rest,
                         std::string_view high_rest) {
      if (first <= last) {
        alternatives.push_back(fmt::format("{}[{}-{}] {}", left == places_ ? R"("." )" : "", first,
                                           last, rest(low_rest, high_rest, left - 1)));
      }
    };
    const int first = low_binds ? low.front() - '0' : 0;
    const int last = high_binds ? high.front() - '0' : 9;
    low = low_binds ? low.substr(1) : "";
    high = high_binds ? high.substr(1) : "";
    if (first == last) {
      add(first, last, low, high);
    } else {
      add(first, first, low, "");
      add(first + 1, last - 1, "", "");
      add(last, last, "", high);
    }
    return rules_->define(alternatives);
  }

  RuleSet* rules_;
  std::size_t places_;
};

}  // namespace

std::string number_rule(RuleSet& rules, const std::vector<Schema::Bound>& bounds, bool is_integer) {
  if (bounds.empty()) {
    const std::string whole = fmt::format(R"("-"? ("0" | [1-9] [0-9]{{0,{}}}))", kUsualDigits - 1);
    // With these few digits no number overflows a double.
    const std::string rest =
        fmt::format(R"( ("." [0-9]{{1,{}}})? ([eE] [-+]? [0-9]{{1,2}})?)", kUsualDigits);
    return rules.define({is_integer ? whole : whole + rest});
  }
  std::size_t places = is_integer ? 0 : kUsualDigits;
  std::size_t whole_digits = kUsualDigits;
  for (const Schema::Bound& bound : bounds) {
    const std::string text = decimal_text(bound.number);
    rules.spend(text.size());
    places = is_integer ? 0 : std::max(places, places_of(text) + 1);
    whole_digits = std::max(whole_digits, text.size() - places_of(text) + 1);
  }
  Units high{false, std::string(whole_digits + places, '9')};
  Units low = -high;
  for (const Schema::Bound& bound : bounds) {
    const Units nearest = nearest_within(bound, places);
    high = bound.is_upper ? std::min(high, nearest) : high;
    low = bound.is_upper ? low : std::max(low, nearest);
  }
  RangeWriter writer(rules, places);
  std::vector<std::string> signs;
  if (const Units least = std::max(low, Units()); !(high < least)) {
    signs.push_back(writer.between(least.digits, high.digits));
  }
  if (const Units most = std::min(high, Units{true, "1"}); !(most < low)) {
    signs.push_back(R"("-" )" + writer.between(most.digits, low.digits));
  }
  return rules.define(signs);
}

}  // namespace cairn
