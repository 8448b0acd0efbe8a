#include "cli/flags.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <map>
#include <optional>

#include "base/ascii.h"
#include "cli/flag_table.h"
#include "cli/output_files.h"

namespace cairn {
namespace {

std::optional<bool> to_bool(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "on" || word == "true" || word == "1" || word == "yes" || word == "enabled") {
    return true;
  }
  if (word == "off" || word == "false" || word == "0" || word == "no" || word == "disabled") {
    return false;
  }
  return std::nullopt;
}

// The one name by which CLI11 knows a flag.
std::string long_name(const Flag& flag) {
  const std::vector<std::string> names = split_list(flag.names);
  const auto name = std::ranges::find_if(names, [](auto& each) { return each.starts_with("--"); });
  ensure(name != names.end(), "a flag has a long name");
  return *name;
}

// Shows every spelling of a flag, which CLI11 does not know.
class HelpFormatter : public CLI::Formatter {
 public:
  void label_option(const CLI::Option* option, std::string label) {
    labels_[option] = std::move(label);
  }

  std::string make_option(const CLI::Option* option, bool positional) const override {
    const auto label = labels_.find(option);
    return fmt::format("  {}\n      {}\n",
                       label == labels_.end() ? option->get_name(positional, true) : label->second,
                       option->get_description());
  }

 private:
  std::map<const CLI::Option*, std::string> labels_;
};

}  // namespace

bool parse_bool(std::string_view text) {
  const std::optional<bool> value = to_bool(text);
  if (!value) {
    fail(ErrorCode::kInvalidArgument, "expected on or off, got '{}'", text);
  }
  return *value;
}

std::size_t parse_size(std::string_view text) {
  constexpr std::string_view kPrefixes = "bkmgt";
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string unit = lower_case(CLI::detail::trim_copy(std::string(text.substr(digits))));
  const std::size_t power = kPrefixes.find(unit.empty() ? 'm' : unit.front());
  const std::string rest = unit.empty() ? "" : unit.substr(1);
  if (digits == 0 || power == std::string_view::npos ||
      !(rest.empty() || (power > 0 && (rest == "b" || rest == "ib")))) {
    fail(ErrorCode::kInvalidArgument, "expected a size such as 512 (MiB) or 1.5G, got '{}'", text);
  }
  const double unit_bytes = std::exp2(10 * static_cast<double>(power));
  const auto count = parse_number<double>(text.substr(0, digits), 0, std::exp2(60) / unit_bytes);
  return static_cast<std::size_t>(count * unit_bytes);
}

std::vector<std::string> split_list(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::string& part : CLI::detail::split(std::string(text), separator)) {
    if (!CLI::detail::trim(part).empty()) {
      parts.push_back(std::move(part));
    }
  }
  return parts;
}

Flag with_variable(std::string_view names, std::string help) {
  Flag flag{std::string(names), std::move(help), "LLAMA_ARG_"};
  for (const unsigned char letter : long_name(flag).substr(2)) {
    flag.variable += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  }
  return flag;
}

Flags::Flags(std::string command, std::string summary, std::vector<std::string> examples)
    : command_(std::move(command)), summary_(std::move(summary)), examples_(std::move(examples)) {}

void Flags::add(Flag flag, std::string value_name, Setter set) {
  entries_.push_back(
      {Kind::kValue, std::move(flag), std::move(value_name), group_, std::move(set)});
}

void Flags::add(Flag flag, std::string value_name, std::string& target) {
  add(std::move(flag), std::move(value_name),
      [&target](const std::string& value) { target = value; });
}

void Flags::add_switch(Flag flag, Setter set) {
  entries_.push_back({Kind::kSwitch, std::move(flag), "", group_, std::move(set)});
}

void Flags::add_switch(Flag flag, bool& target) {
  add_switch(std::move(flag), [&target](const std::string& value) { target = parse_bool(value); });
}

void Flags::add_positional(std::string name, std::string help, std::string& target) {
  entries_.push_back({Kind::kPositional,
                      {std::move(name), std::move(help)},
                      "",
                      group_,
                      [&target](const std::string& value) { target = value; }});
}

Flags::Entry& Flags::added(std::string_view name) {
  ensure(find(name) != nullptr, "a flag is added before it is changed");
  return entries_[static_cast<std::size_t>(find(name) - entries_.data())];
}

void Flags::alias(const std::string& name, const std::string& other_name) {
  added(name).flag.names += "," + other_name;
}

void Flags::replace(Flag flag, std::string value_name, Setter set) {
  Entry& entry = added(long_name(flag));
  const std::string group = entry.flag.help.empty() ? group_ : entry.group;
  entry = {Kind::kValue, std::move(flag), std::move(value_name), group, std::move(set)};
}

void Flags::exclude(const std::string& name, const std::vector<std::string>& others) {
  for (const std::string& other : others) {
    ensure(find(name) != nullptr && find(other) != nullptr, "flags are added before exclusions");
    exclusions_.emplace_back(find(name) - entries_.data(), find(other) - entries_.data());
  }
}

const Flags::Entry* Flags::find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    // The first test is only the cheaper one.
    const std::string& names = entry.flag.names;
    if (names.find(name) != std::string::npos && std::ranges::count(split_list(names), name) > 0) {
      return &entry;
    }
  }
  return nullptr;
}

const Flags::Entry& Flags::entry_of(std::string_view name) const {
  const Entry* entry = find(name);
  ensure(entry != nullptr, "a setting names a flag that was added");
  return *entry;
}

std::string Flags::long_name_of(std::string_view flag) const {
  return long_name(entry_of(flag).flag);
}

std::optional<std::string> Flags::flag_for_key(std::string_view key) const {
  const auto plain = [](std::string_view name) {
    std::string word = lower_case(name.substr(std::min(name.find_first_not_of('-'), name.size())));
    std::ranges::replace(word, '_', '-');
    return word;
  };
  const std::string wanted = plain(key);
  for (const Entry& entry : entries_) {
    for (const std::string& name : split_list(entry.flag.names)) {
      if (plain(name) == wanted) {
        return name;
      }
    }
    for (const std::string& variable : split_list(entry.flag.variable)) {
      if (plain(variable) == wanted) {
        return long_name(entry.flag);
      }
    }
  }
  return std::nullopt;
}

Settings Flags::variables() const {
  Settings settings;
  for (const Entry& entry : entries_) {
    for (const std::string& variable : split_list(entry.flag.variable)) {
      const char* value = std::getenv(variable.c_str());
      if (value != nullptr && *value != '\0') {
        settings.push_back({long_name(entry.flag), value, variable});
        break;
      }
    }
  }
  return settings;
}

bool Flags::excludes(const Setting& one, const Setting& other) const {
  const auto index_of = [this](const Setting& setting) {
    return static_cast<std::size_t>(&entry_of(setting.flag) - entries_.data());
  };
  return std::ranges::count(exclusions_, std::pair(index_of(one), index_of(other))) > 0;
}

bool Flags::replaces(const Setting& stronger, const Setting& weaker) const {
  return find(stronger.flag) == find(weaker.flag) || excludes(stronger, weaker) ||
         excludes(weaker, stronger);
}

void Flags::refuse_conflicts(const Settings& layer) const {
  for (const Setting& one : layer) {
    for (const Setting& other : layer) {
      if (excludes(one, other)) {
        fail(ErrorCode::kInvalidArgument, "{} cannot be combined with {}; leave one out",
             one.source, other.source);
      }
    }
  }
}

// CLI11 cannot have both -c and -ctk, and rewrites values that look like lists. So every flag
// reaches it as "--long-name N", where N is an index into `uses`.
std::vector<std::string> Flags::normalise(Arguments arguments, Settings& uses) const {
  std::vector<std::string> result;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    if (!argument.starts_with('-') || argument == "-h" || argument == "--help") {
      result.push_back(argument);
      continue;
    }
    const std::size_t equals = argument.find('=');
    std::string name = argument.substr(0, equals);
    std::ranges::replace(name, '_', '-');
    const Entry* entry = find(name);
    if (entry == nullptr) {
      fail(ErrorCode::kInvalidArgument, "unknown flag {}; 'cairn {} --help' lists the flags", name,
           command_);
    }
    result.push_back(long_name(entry->flag));
    result.push_back(std::to_string(uses.size()));
    const bool has_next = i + 1 < arguments.size();
    if (equals != std::string::npos) {
      uses.push_back({name, argument.substr(equals + 1)});
    } else if (entry->kind == Kind::kSwitch) {
      const bool has_value =
          has_next && (to_bool(arguments[i + 1]) || lower_case(arguments[i + 1]) == "auto");
      uses.push_back({name, has_value ? arguments[++i] : "on"});
    } else if (has_next) {
      uses.push_back({name, arguments[++i]});
    } else {
      fail(ErrorCode::kInvalidArgument, "{} needs a value: {} {}", name, name, entry->value_name);
    }
  }
  return result;
}

std::optional<Settings> Flags::read(Arguments arguments) const {
  if (arguments.size() == 1 && arguments.front() == kAskForFlagTable) {
    std::vector<FlagDescription> table;
    table.reserve(entries_.size());
    for (const Entry& entry : entries_) {
      table.push_back({split_list(entry.flag.names), entry.value_name, entry.flag.help,
                       split_list(entry.flag.variable), entry.group});
    }
    throw FlagTable{std::move(table)};
  }
  CLI::App app(summary_, "cairn " + command_);
  const auto formatter = std::make_shared<HelpFormatter>();
  app.formatter(formatter);
  app.set_help_flag("-h,--help", "Print this help")->group("Options");

  std::vector<const CLI::Option*> options;
  for (const Entry& entry : entries_) {
    const Flag& flag = entry.flag;
    const bool positional = entry.kind == Kind::kPositional;
    CLI::Option* option = app.add_option(positional ? flag.names : long_name(flag));
    option->description(flag.help)->group(flag.help.empty() ? "" : entry.group);
    if (positional) {
      option->required();
    } else {
      option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    }
    std::string label = CLI::detail::join(split_list(flag.names), ", ");
    label += entry.value_name.empty() ? "" : " " + entry.value_name;
    label += flag.variable.empty() ? "" : "  [" + flag.variable + "]";
    formatter->label_option(option, std::move(label));
    options.push_back(option);
  }

  Settings uses;
  std::vector<std::string> reversed = normalise(arguments, uses);
  std::ranges::reverse(reversed);
  try {
    app.parse(reversed);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}\n\nExamples:\n  {}\n", CLI::detail::trim_copy(app.help()),
               CLI::detail::join(examples_, "\n  "));
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fail(ErrorCode::kInvalidArgument, "{}; see 'cairn {} --help'", error.what(), command_);
  }

  Settings typed;
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    const Entry& entry = entries_[i];
    for (const std::string& result : options[i]->results()) {
      typed.push_back(entry.kind == Kind::kPositional ? Setting{entry.flag.names, result}
                                                      : uses.at(std::stoul(result)));
    }
  }
  return typed;
}

void Flags::set(const Setting& setting) const {
  try {
    entry_of(setting.flag).set(setting.value);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", setting.source, error.what());
  }
}

Settings Flags::apply(std::vector<Settings> layers) const {
  layers.push_back(variables());
  Settings chosen;  // The weakest first, so that it is set first.
  for (Settings& layer : layers) {
    std::erase_if(layer, [&](const Setting& weaker) {
      return std::ranges::any_of(chosen,
                                 [&](const Setting& each) { return replaces(each, weaker); });
    });
    refuse_conflicts(layer);
    chosen.insert(chosen.begin(), layer.begin(), layer.end());
  }
  for (const Setting& output : chosen) {
    if (entry_of(output.flag).value_name != kOutputFile) {
      continue;
    }
    for (const Setting& other : chosen) {
      if (find(other.flag) != find(output.flag) && is_path_value(entry_of(other.flag).value_name)) {
        refuse_same_file(other, output);
      }
    }
    refuse_model_as_output(output.value);
  }
  for (const Setting& setting : chosen) {
    set(setting);
  }
  for (const auto& finish : finishers_) {
    finish();
  }
  return {chosen.begin() + std::ssize(layers.back()), chosen.end()};
}

bool Flags::parse(Arguments arguments) const {
  const std::optional<Settings> typed = read(arguments);
  if (typed) {
    apply({*typed});
  }
  return typed.has_value();
}

}  // namespace cairn
