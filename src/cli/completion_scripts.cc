#include "cli/completion_scripts.h"

#include <fmt/ranges.h>

#include <set>
#include <string_view>
#include <vector>

#include "cli/command_table.h"
#include "cli/output_files.h"

namespace cairn {
namespace {

// What a shell offers for one command.
struct Offers {
  Command command;
  std::vector<FlagDescription> flags;  // Without the hidden and the positional ones.
  std::string words;                   // For a positional argument that is one of a few.
  bool takes_path = false;             // As a positional argument.
};

std::vector<Offers> offers_of_commands() {
  std::vector<Offers> all;
  for (const Command& command : commands()) {
    Offers offers = {command, {{{"-h", "--help"}, "", "Print this help", {}, ""}}, ""};
    for (const FlagDescription& flag : command.flags()) {
      if (!flag.is_positional()) {
        if (!flag.help.empty()) {
          offers.flags.push_back(flag);
        }
      } else if (flag.names.front() == "SHELL") {
        offers.words = "bash zsh fish json";
      } else {
        offers.takes_path = flag.names.front() != "SOURCE";
      }
    }
    all.push_back(std::move(offers));
  }
  return all;
}

// The first words that need a second.
std::set<std::string_view> command_families() {
  std::set<std::string_view> families;
  for (const Command& command : commands()) {
    if (!command.second_word().empty()) {
      families.insert(command.first_word());
    }
  }
  return families;
}

struct NextWord {
  std::string_view word;
  std::string_view summary;
};

// What may follow `family`, or with none, the program's name.
std::vector<NextWord> words_after(std::string_view family) {
  std::vector<NextWord> words;
  for (const Command& command : commands()) {
    if (command.first_word() == family) {
      words.push_back({command.second_word(), command.summary});
    } else if (family.empty() && (words.empty() || words.back().word != command.first_word())) {
      words.push_back({command.first_word(), command.summary});
    }
  }
  return words;
}

std::vector<std::string_view> unfinished_commands() {
  const std::set<std::string_view> families = command_families();
  std::vector<std::string_view> starts = {""};
  starts.insert(starts.end(), families.begin(), families.end());
  return starts;
}

std::string with_backslashes(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    escaped += special.find(letter) == std::string_view::npos ? "" : "\\";
    escaped += letter;
  }
  return escaped;
}

std::string zsh_quoted(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) {
    quoted += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  }
  return quoted + "'";
}

std::string fish_quoted(std::string_view text) {
  return "'" + with_backslashes(text, R"(\')") + "'";
}

std::string bash_case(const Offers& offers) {
  std::vector<std::string> all;
  std::vector<std::string> with_path;
  std::vector<std::string> with_text;
  for (const FlagDescription& flag : offers.flags) {
    all.insert(all.end(), flag.names.begin(), flag.names.end());
    if (!flag.value_name.empty()) {
      auto& list = is_path_value(flag.value_name) ? with_path : with_text;
      list.insert(list.end(), flag.names.begin(), flag.names.end());
    }
  }
  return fmt::format(
      "    '{}')\n      flags='{}'\n      with_path='{}'\n      with_text='{}'\n"
      "      words='{}' takes_path={} ;;\n",
      offers.command.name, fmt::join(all, " "), fmt::join(with_path, " "),
      fmt::join(with_text, " "), offers.words, offers.takes_path);
}

std::string zsh_case(const Offers& offers) {
  std::string text = fmt::format("    '{}') _arguments", offers.command.name);
  for (const FlagDescription& flag : offers.flags) {
    const bool takes_value = !flag.value_name.empty();
    const std::string value = fmt::format(":{}:{}", with_backslashes(flag.value_name, ":"),
                                          is_path_value(flag.value_name) ? "_files" : " ");
    for (const std::string& name : flag.names) {
      text +=
          " \\\n      " + zsh_quoted(fmt::format(
                              "*{}{}[{}]{}", name, takes_value && name.starts_with("--") ? "=" : "",
                              with_backslashes(flag.help, R"(\[]:)"), takes_value ? value : ""));
    }
  }
  if (offers.takes_path || !offers.words.empty()) {
    text += offers.takes_path ? " ':path:_files'" : fmt::format(" ':word:({})'", offers.words);
  }
  return text + " ;;\n";
}

std::string fish_lines(const Offers& offers) {
  const std::string start =
      fmt::format("complete -c cairn -n '__cairn_in {}'", offers.command.name);
  std::string text;
  for (const FlagDescription& flag : offers.flags) {
    text += start;
    for (const std::string& name : flag.names) {
      // To fish, "-s c" would make -ctk a -c with the value "tk".
      text += name.starts_with("--") ? " -l " + name.substr(2) : " -o " + name.substr(1);
    }
    if (!flag.value_name.empty()) {
      text += is_path_value(flag.value_name) ? " -r -F" : " -x";
    }
    text += fmt::format(" -d {}\n", fish_quoted(flag.help));
  }
  if (offers.takes_path || !offers.words.empty()) {
    text += start + (offers.takes_path ? " -F\n" : fmt::format(" -a '{}'\n", offers.words));
  }
  return text;
}

}  // namespace

std::string bash_completions() {
  std::string cases;
  for (const std::string_view start : unfinished_commands()) {
    std::vector<std::string_view> words;
    for (const NextWord& next : words_after(start)) {
      words.push_back(next.word);
    }
    cases += fmt::format("    '{}') words='{}' ;;\n", start, fmt::join(words, " "));
  }
  for (const Offers& offers : offers_of_commands()) {
    cases += bash_case(offers);
  }
  return fmt::format(R"script(# Written by 'cairn completions bash'.
_cairn() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD - 1]}}
  local name= flags=--help with_path= with_text= words= takes_path=false
  # Bash splits --flag=value into three words.
  if [[ $word == = ]]; then
    word=
  elif [[ $before == = ]]; then
    before=${{COMP_WORDS[COMP_CWORD - 2]}}
  fi
  ((COMP_CWORD > 1)) && name=${{COMP_WORDS[1]}}
  ((COMP_CWORD > 2)) && [[ ' {} ' == *" $name "* ]] && name+=" ${{COMP_WORDS[2]}}"
  case $name in
{}  esac
  COMPREPLY=()
  if [[ " $with_path " == *" $before "* ]]; then
    compopt -o default
  elif [[ " $with_text " == *" $before "* ]]; then
    return
  elif [[ $word == -* ]]; then
    COMPREPLY=($(compgen -W "$flags" -- "$word"))
  elif $takes_path; then
    compopt -o default
  else
    COMPREPLY=($(compgen -W "$words" -- "$word"))
  fi
}}
complete -F _cairn cairn
)script",
                     fmt::join(command_families(), " "), cases);
}

std::string zsh_completions() {
  std::string cases;
  for (const std::string_view start : unfinished_commands()) {
    cases += fmt::format("    '{}') next=(", start);
    for (const NextWord& next : words_after(start)) {
      cases += "\n      " + zsh_quoted(fmt::format("{}:{}", next.word, next.summary));
    }
    cases += ")\n      _describe command next ;;\n";
  }
  for (const Offers& offers : offers_of_commands()) {
    cases += zsh_case(offers);
  }
  return fmt::format(R"script(#compdef cairn
# Written by 'cairn completions zsh'.
_cairn() {{
  local name= next
  if ((CURRENT > 2)); then
    name=$words[2]
    shift words
    ((CURRENT--))
  fi
  if ((CURRENT > 2)) && [[ $name == ({}) ]]; then
    name+=" $words[2]"
    shift words
    ((CURRENT--))
  fi
  case $name in
{}  esac
}}
# The file is either loaded from fpath, as the function's body, or sourced.
if [[ $funcstack[1] == _cairn ]]; then
  _cairn "$@"
else
  compdef _cairn cairn
fi
)script",
                     fmt::join(command_families(), "|"), cases);
}

std::string fish_completions() {
  std::string text = R"(# Written by 'cairn completions fish'.
function __cairn_after
    set -l words (commandline -opc)
    test "$words[2..]" = "$argv"
end
function __cairn_in
    set -l words (commandline -opc)
    string match -q -- "$argv *" "$words[2..] "
end
complete -c cairn -f
)";
  for (const std::string_view start : unfinished_commands()) {
    for (const NextWord& next : words_after(start)) {
      text += fmt::format("complete -c cairn -n '__cairn_after {}' -a {} -d {}\n", start, next.word,
                          fish_quoted(next.summary));
    }
  }
  for (const Offers& offers : offers_of_commands()) {
    text += fish_lines(offers);
  }
  return text;
}

}  // namespace cairn
