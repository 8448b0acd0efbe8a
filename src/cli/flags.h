#pragma once

#include <charconv>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.h"

namespace cairn {

// What follows the command's name on the command line.
using Arguments = std::span<const std::string>;

// Both throw kInvalidArgument. parse_bool takes on/off, true/false, 1/0 and the like in any case.
bool parse_bool(std::string_view text);

template <class Number>
Number parse_number(std::string_view text, Number least = std::numeric_limits<Number>::lowest(),
                    Number most = std::numeric_limits<Number>::max()) {
  Number value{};
  const char* end = std::to_address(text.end());
  const auto result = std::from_chars(std::to_address(text.begin()), end, value);
  if (result.ec != std::errc() || result.ptr != end || !(value >= least && value <= most)) {
    const char* kind = std::is_integral_v<Number> ? "a whole number" : "a number";
    if (std::is_signed_v<Number> && least == std::numeric_limits<Number>::lowest()) {
      fail(ErrorCode::kInvalidArgument, "expected {}, got '{}'", kind, text);
    }
    fail(ErrorCode::kInvalidArgument, "expected {} from {} to {}, got '{}'", kind, least, most,
         text);
  }
  return value;
}

// Bytes, from a number of MiB or a number with a unit: "512", "1.5G", "64 KiB".
std::size_t parse_size(std::string_view text);

// The parts of "a,b,c", without surrounding blanks. Empty parts are left out.
std::vector<std::string> split_list(std::string_view text, char separator = ',');

struct Flag {
  std::string names;          // Such as "-ub,--ubatch-size". At least one starts with "--".
  std::string help;           // Empty hides the flag from --help.
  std::string variable = {};  // Read when the flag is absent. Of "A,B", the first that is set.
};

// With the variable that its first long name gives: "--top-k,..." has LLAMA_ARG_TOP_K.
Flag with_variable(std::string_view names, std::string help);

// One use of a flag, from the command line, a variable or a file.
struct Setting {
  std::string flag;  // Any of its names, such as "-c".
  std::string value;
  std::string source = flag;  // What an error calls it.
};
using Settings = std::vector<Setting>;

// One command's flags, in llama.cpp's spellings: several letters after one dash, underscores for
// dashes, and values that start with a dash. Targets must outlive parse().
class Flags {
 public:
  // Called once for each use of the flag. parse() puts the flag's name before what it throws.
  using Setter = std::function<void(const std::string& value)>;

  Flags(std::string command, std::string summary, std::vector<std::string> examples);

  // The heading in --help of the flags that follow.
  void group(std::string heading) { group_ = std::move(heading); }

  void add(Flag flag, std::string value_name, Setter set);
  void add(Flag flag, std::string value_name, std::string& target);
  template <class Number>
    requires std::is_arithmetic_v<Number>
  void add(Flag flag, std::string value_name, Number& target,
           std::type_identity_t<Number> least = std::numeric_limits<Number>::lowest(),
           std::type_identity_t<Number> most = std::numeric_limits<Number>::max()) {
    add(std::move(flag), std::move(value_name), [&target, least, most](const std::string& value) {
      target = parse_number<Number>(value, least, most);
    });
  }

  // A flag that needs no value, but may be followed by on, off or auto. Alone, it means "on".
  void add_switch(Flag flag, Setter set);
  void add_switch(Flag flag, bool& target);

  // A required argument with no flag before it.
  void add_positional(std::string name, std::string help, std::string& target);

  // For flags that a shared function has added: another spelling of `name`, and another meaning for
  // the flag with the same long name.
  void alias(const std::string& name, const std::string& other_name);
  void replace(Flag flag, std::string value_name, Setter set);

  // The flag `name` cannot be combined with any of `others`. A flag on one side makes the other
  // side's variables count for nothing; two flags, or two variables, are an error.
  void exclude(const std::string& name, const std::vector<std::string>& others);

  // Runs once every flag and variable is set.
  void after_parsing(std::function<void()> finish) { finishers_.push_back(std::move(finish)); }

  // Returns false when it has printed the help instead. Throws kInvalidArgument, or what a setter
  // throws.
  [[nodiscard]] bool parse(Arguments arguments) const;

  // The two halves of parse(). read() returns nothing when it has printed the help. apply() gives
  // each flag the uses of the first layer that has any, or else its variable, and returns those
  // that came from the layers. Where two flags set one thing, the earlier layer wins too.
  std::optional<Settings> read(Arguments arguments) const;
  Settings apply(std::vector<Settings> layers) const;
  // Runs one flag's setter, and nothing else.
  void set(const Setting& setting) const;

  // The flag that has `key` as a name or a variable, in any letter case, with or without dashes.
  std::optional<std::string> flag_for_key(std::string_view key) const;
  std::string long_name_of(std::string_view flag) const;

 private:
  enum class Kind { kValue, kSwitch, kPositional };
  struct Entry {
    Kind kind;
    Flag flag;
    std::string value_name;
    std::string group;
    Setter set;
  };

  const Entry* find(std::string_view name) const;
  Entry& added(std::string_view name);
  const Entry& entry_of(std::string_view name) const;
  Settings variables() const;
  void refuse_conflicts(const Settings& layer) const;
  bool replaces(const Setting& stronger, const Setting& weaker) const;
  bool excludes(const Setting& one, const Setting& other) const;
  std::vector<std::string> normalise(Arguments arguments, Settings& uses) const;

  std::string command_;
  std::string summary_;
  std::vector<std::string> examples_;
  std::string group_ = "Options";
  std::vector<Entry> entries_;
  std::vector<std::pair<std::size_t, std::size_t>> exclusions_;  // Indices into entries_.
  std::vector<std::function<void()>> finishers_;
};

}  // namespace cairn
