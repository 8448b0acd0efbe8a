// Folds minLength and maxLength into the bounds of a regular expression's repeats.

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "text/grammar/grammar.h"
#include "text/grammar/regex.h"

namespace cairn {
namespace {

using Kind = Regex::Kind;

constexpr std::uint32_t kUnbounded = Grammar::kUnbounded;

struct Lengths {
  std::uint32_t least = 0;
  std::uint32_t most = 0;
};

std::uint32_t capped(std::uint64_t length) {
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(length, kUnbounded));
}

Lengths lengths_of(const Regex& regex) {
  if (regex.kind == Kind::kCharacter) {
    return {1, 1};
  }
  Lengths total{regex.kind == Kind::kChoice ? kUnbounded : 0, 0};
  for (const Regex& part : regex.parts) {
    const Lengths lengths = lengths_of(part);
    const std::uint64_t least = lengths.least;
    const std::uint64_t most = lengths.most;
    if (regex.kind == Kind::kChoice) {
      total = {std::min(total.least, lengths.least), std::max(total.most, lengths.most)};
    } else if (regex.kind == Kind::kRepeat) {
      total = {capped(least * regex.least), capped(most * regex.most)};
    } else {
      total = {capped(total.least + least), capped(total.most + most)};
    }
  }
  return total;
}

Regex nothing() {
  return {Kind::kChoice};
}

bool is_nothing(const Regex& regex) {
  return regex.kind == Kind::kChoice && regex.parts.empty();
}

std::optional<Regex> fit_choice(const Regex& regex, std::uint32_t least, std::uint32_t most) {
  Regex choice = nothing();
  for (const Regex& part : regex.parts) {
    std::optional<Regex> fitted = with_length(part, least, most);
    if (!fitted) {
      return std::nullopt;
    }
    if (!is_nothing(*fitted)) {
      choice.parts.push_back(std::move(*fitted));
    }
  }
  return choice;
}

// It needs a body of one width.
std::optional<Regex> fit_repeat(Regex regex, std::uint32_t least, std::uint32_t most) {
  const Lengths width = lengths_of(regex.parts.front());
  if (width.least != width.most) {
    return std::nullopt;
  }
  regex.least = std::max(regex.least, capped(divide_up(least, width.least)));
  regex.most = std::min(regex.most, most == kUnbounded ? most : most / width.least);
  return regex.least <= regex.most ? std::move(regex) : nothing();
}

// It needs all parts but one to have one width.
std::optional<Regex> fit_sequence(Regex regex, std::uint32_t least, std::uint32_t most) {
  Regex* variable = nullptr;
  for (Regex& part : regex.parts) {
    const Lengths lengths = lengths_of(part);
    if (lengths.least == lengths.most) {
      least -= std::min(least, lengths.least);
      most -= most == kUnbounded ? 0 : lengths.least;
    } else if (std::exchange(variable, &part) != nullptr) {
      return std::nullopt;
    }
  }
  std::optional<Regex> fitted = with_length(*variable, least, most);
  if (!fitted || is_nothing(*fitted)) {
    return fitted;
  }
  *variable = std::move(*fitted);
  return regex;
}

}  // namespace

std::optional<Regex> with_length(const Regex& regex, std::uint32_t least, std::uint32_t most) {
  const Lengths lengths = lengths_of(regex);
  if (lengths.least > most || lengths.most < least) {
    return nothing();
  }
  if (lengths.least >= least && lengths.most <= most) {
    return regex;
  }
  // From here on it has several lengths.
  return regex.kind == Kind::kChoice   ? fit_choice(regex, least, most)
         : regex.kind == Kind::kRepeat ? fit_repeat(regex, least, most)
                                       : fit_sequence(regex, least, most);
}

}  // namespace cairn
