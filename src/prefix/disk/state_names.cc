#include "prefix/disk/state_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace cairn {
namespace {

// A state is KEY-LINK-REST-DIGEST.state, where REST counts the tokens after its full pages. In the
// patterns, x is a hexadecimal digit and # a decimal one.
constexpr std::string_view kStatePattern =
    "xxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-###-"
    "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx.state";
constexpr std::string_view kPagePattern =
    "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx.page";
constexpr std::size_t kStemSize = kStatePattern.find('#');

bool matches(std::string_view name, std::string_view pattern) {
  return std::ranges::equal(name, pattern, [](char given, char wanted) {
    const bool decimal = given >= '0' && given <= '9';
    if (wanted == 'x') {
      return decimal || (given >= 'a' && given <= 'f');
    }
    return wanted == '#' ? decimal : given == wanted;
  });
}

std::string label_of(std::string_view digest) {
  return to_hexadecimal(digest.substr(0, 8)) + "-";
}

std::string next_link(const std::string& link, std::span<const Token> tokens) {
  return FieldDigest().add(link).add(bytes_of(tokens)).finish();
}

std::string_view stem_of(std::string_view name) {
  return name.substr(0, kStemSize);
}

std::size_t rest_of(const std::string& name) {
  std::size_t rest = 0;
  std::from_chars(&name[kStemSize], &name[kStemSize + 3], rest);
  return rest;
}

}  // namespace

StateNames::StateNames(std::string_view key, std::string_view salt, std::span<const Token> tokens)
    : key_label_(key_label(key)),
      tokens_(tokens),
      links_{FieldDigest().add(key).add(salt).finish()} {
  for (; tokens.size() >= kPageTokens; tokens = tokens.subspan(kPageTokens)) {
    links_.push_back(next_link(links_.back(), tokens.first(kPageTokens)));
  }
}

std::string StateNames::stem(std::size_t full_pages) const {
  return key_label_ + label_of(links_[full_pages]);
}

std::string StateNames::state(std::size_t length) const {
  const std::size_t full_pages = length / kPageTokens;
  const auto rest = tokens_.first(length).subspan(full_pages * kPageTokens);
  return fmt::format("{}{:03}-{}.state", stem(full_pages), rest.size(),
                     to_hexadecimal(next_link(links_[full_pages], rest)));
}

std::string StateNames::page(const HeldPage& page) const {
  return FieldDigest().add(links_[page.index + 1]).add(page.kind.index()).finish();
}

std::string page_file_name(std::string_view identity) {
  return to_hexadecimal(identity) + ".page";
}

bool is_page_file_name(std::string_view name) {
  return matches(name, kPagePattern);
}

bool is_state_file_name(std::string_view name) {
  return matches(name, kStatePattern);
}

std::string key_label(std::string_view key) {
  return label_of(key);
}

void StateIndex::insert(const std::string& name) {
  stems_[std::string(stem_of(name))][rest_of(name)].insert(name);
}

void StateIndex::erase(const std::string& name) noexcept {
  const auto stem = stems_.find(stem_of(name));
  if (stem == stems_.end()) {
    return;
  }
  Rests& rests = stem->second;
  if (const auto rest = rests.find(rest_of(name)); rest != rests.end()) {
    rest->second.erase(name);
    if (rest->second.empty()) {
      rests.erase(rest);
    }
  }
  if (rests.empty()) {
    stems_.erase(stem);
  }
}

bool StateIndex::contains(const std::string& name) const {
  const auto stem = stems_.find(stem_of(name));
  if (stem == stems_.end()) {
    return false;
  }
  const auto rest = stem->second.find(rest_of(name));
  return rest != stem->second.end() && rest->second.contains(name);
}

std::size_t StateIndex::longest(const StateNames& names) const {
  for (std::size_t full_pages = names.length() / kPageTokens + 1; full_pages-- > 0;) {
    const auto stem = stems_.find(names.stem(full_pages));
    if (stem == stems_.end()) {
      continue;
    }
    for (const auto& [rest, stored] : stem->second) {
      const std::size_t length = full_pages * kPageTokens + rest;
      if (length <= names.length() && stored.contains(names.state(length))) {
        return length;
      }
    }
  }
  return 0;
}

}  // namespace cairn
