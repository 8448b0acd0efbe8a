#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/token.h"
#include "prefix/disk/state_bytes.h"

namespace cairn {

// Names the files of a sequence's prefixes and full pages. Their bits depend on nothing but the key
// and the tokens up to their end, so a chain of digests over those, one link a page, names them
// without reading them.
class StateNames {
 public:
  // `tokens` must outlive it.
  StateNames(std::string_view key, std::string_view salt, std::span<const Token> tokens);

  std::size_t length() const { return tokens_.size(); }
  std::string state(std::size_t length) const;
  // What starts the names of all states with these `full_pages` full pages.
  std::string stem(std::size_t full_pages) const;
  // A full page's identity, as bytes.
  std::string page(const HeldPage& page) const;

 private:
  std::string key_label_;
  std::span<const Token> tokens_;
  std::vector<std::string> links_;  // Before each page, and after the last full one.
};

std::string page_file_name(std::string_view identity);
bool is_page_file_name(std::string_view name);
bool is_state_file_name(std::string_view name);
// What starts the names of all states of a key.
std::string key_label(std::string_view key);

// A set of state names in which a search costs time in proportion to the prompt alone.
class StateIndex {
 public:
  void insert(const std::string& name);
  void erase(const std::string& name) noexcept;
  bool contains(const std::string& name) const;
  // The length of the longest prefix whose name is here; 0 for none.
  std::size_t longest(const StateNames& names) const;

 private:
  // So that a search needs no string of its own.
  struct StemHash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
  };
  // By the number of tokens after the full pages.
  using Rests = std::map<std::size_t, std::set<std::string>, std::greater<>>;

  std::unordered_map<std::string, Rests, StemHash, std::equal_to<>> stems_;
};

}  // namespace cairn
