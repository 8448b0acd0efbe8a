#include "cli/model_catalogue.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "cli/foreign_flags.h"
#include "cli/preset_file.h"
#include "weights/hub/local_folder.h"

namespace cairn {
namespace {

constexpr std::size_t kMostModels = 1024;
constexpr int kLongestStopTimeout = 1000000;

// What a section may set, and where that goes.
struct SectionFlags {
  SectionFlags() {
    add_served_model_flags(flags, options);
    add_foreign_server_flags(flags);
    flags.add_switch({"--load-on-startup", ""}, entry.load_on_startup);
    flags.add({"--stop-timeout", ""}, "SECONDS", [this](const std::string& value) {
      entry.stop_timeout = std::chrono::seconds(parse_number<int>(value, 0, kLongestStopTimeout));
    });
  }
  SectionFlags(const SectionFlags&) = delete;
  SectionFlags& operator=(const SectionFlags&) = delete;

  ServedModelOptions options;
  ModelEntry entry;
  Flags flags{"serve", "", {}};
};

// Where the folder and the preset file mention one model.
struct Mentions {
  std::string path;
  std::string place;
  Settings section;
};

// Each value is checked, also one that a stronger setting will replace.
Settings settings_of(const PresetSection& section, const Flags& serve_flags) {
  const SectionFlags scratch;
  Settings settings;
  for (const PresetLine& line : section.lines) {
    const std::optional<std::string> own = scratch.flags.flag_for_key(line.key);
    const std::optional<std::string> shared = serve_flags.flag_for_key(line.key);
    const std::string name = shared ? serve_flags.long_name_of(*shared) : "";
    // Without these the server would be more open, or larger, than the file says.
    if (name == "--memory-budget" || name.starts_with("--api-key")) {
      fail(ErrorCode::kInvalidArgument,
           "{}: {} is for the whole server; give it on the command line", line.place, name);
    }
    if (own) {
      settings.push_back({*own, line.value, fmt::format("{}: {}", line.place, line.key)});
      scratch.flags.set(settings.back());
    } else if (shared) {
      spdlog::warn("{}: {} is for the whole server, and is ignored here", line.place, name);
    } else {
      fail(ErrorCode::kInvalidArgument,
           "{}: unknown key {:?}; the keys are the flags in 'cairn serve --help'", line.place,
           line.key);
    }
  }
  return settings;
}

Settings source_settings(const std::string& path) {
  return {{"--model", path}, {"--hf-repo", ""}, {"--hf-file", ""}};
}

void describe(const Settings& settings, const Flags& flags, ModelEntry& entry) {
  entry.preset = fmt::format("[{}]\n", entry.name);
  for (const Setting& setting : settings) {
    const std::string name = flags.long_name_of(setting.flag);
    if (setting.value.empty() || name == "--hf-token") {
      continue;
    }
    entry.preset += fmt::format(
        "{} = {}\n", setting.flag.substr(setting.flag.find_first_not_of('-')), setting.value);
    if (name != "--load-on-startup" && name != "--stop-timeout") {
      entry.arguments.insert(entry.arguments.end(), {setting.flag, setting.value});
    }
  }
}

ModelEntry resolve(const std::string& name, const Mentions& mentions, const Settings& common,
                   const Settings& command_line, const WrapRoutes& wrap) {
  SectionFlags model;
  const Flags& flags = model.flags;
  Settings typed = command_line;
  std::erase_if(typed, [&](const Setting& each) { return !flags.flag_for_key(each.flag); });
  const bool has_own_source = std::ranges::any_of(mentions.section, [&](const Setting& each) {
    const std::string flag = flags.long_name_of(each.flag);
    return flag == "--model" || flag == "--hf-repo";
  });
  const bool uses_folder = !mentions.path.empty() && !has_own_source;
  // The variables that name one model must not name them all.
  Settings blanks = source_settings("");
  blanks.push_back({"--alias", ""});
  const Settings used =
      flags.apply({typed, mentions.section,
                   uses_folder ? source_settings(mentions.path) : Settings(), common, blanks});

  ModelSource& source = model.options.model.source;
  if (source.path.empty() && source.repo.empty()) {
    if (name.find('/') == std::string::npos) {
      fail(ErrorCode::kInvalidArgument,
           "{}: {:?} is not in --models-dir, so it needs 'model = PATH' or 'hf-repo = OWNER/NAME'",
           mentions.place, name);
    }
    // As in llama-server, the section is about a model that was downloaded before.
    source.repo = name;
    source.offline = true;
  }
  ModelEntry entry = model.entry;
  entry.name = name;
  entry.aliases = split_list(std::exchange(model.options.alias, name));
  std::erase(entry.aliases, name);
  describe(used, flags, entry);
  entry.prepare = std::bind_front(prepare_model, model.options, wrap);
  return entry;
}

Flags::Setter path_into(std::string& target) {
  return [&target](const std::string& value) {
    if (value.empty()) {
      fail(ErrorCode::kInvalidArgument, "it names no path; give one, or leave the flag out");
    }
    target = value;
  };
}

}  // namespace

void add_router_flags(Flags& flags, RouterOptions& options) {
  flags.group("Several models");
  flags.add({"--models-preset", "An INI file with a section of settings for each model",
             "LLAMA_ARG_MODELS_PRESET"},
            "FILE", path_into(options.preset_path));
  flags.add({"--models-dir", "Serve the models in this folder", "LLAMA_ARG_MODELS_DIR"}, "PATH",
            path_into(options.folder));
  flags.add({"--models-max", "The most that are loaded at once; 0 for no limit (default: 4)",
             "LLAMA_ARG_MODELS_MAX"},
            "N", options.most_models, 0, kMostModels);
  flags.add_switch(
      {"--models-autoload", "on or off: load the model that a request names (default: on)",
       "LLAMA_ARG_MODELS_AUTOLOAD"},
      options.autoload);
  flags.add_switch({"--no-models-autoload", "", "LLAMA_ARG_NO_MODELS_AUTOLOAD"},
                   [&](const std::string& value) { options.autoload = !parse_bool(value); });
  for (const char* name : {"--models-preset", "--models-dir"}) {
    flags.exclude(name, {"--model", "--hf-repo", "--hf-file", "--alias"});
  }
}

std::vector<ModelEntry> read_catalogue(const RouterOptions& options, const Flags& serve_flags,
                                       const Settings& command_line, const WrapRoutes& wrap) {
  std::map<std::string, Mentions> models;
  if (!options.folder.empty()) {
    for (const auto& [name, path] : list_models(options.folder)) {
      models[name] = {path.string(), path.string(), {}};
    }
  }
  Settings common;
  if (!options.preset_path.empty()) {
    for (const PresetSection& section : read_preset_file(options.preset_path)) {
      if (section.name == "*") {
        common = settings_of(section, serve_flags);
      } else {
        models[section.name].place = section.place;
        models[section.name].section = settings_of(section, serve_flags);
      }
    }
  }

  std::vector<ModelEntry> entries;
  std::set<std::string> aliases;
  std::size_t at_startup = 0;
  for (const auto& [name, mentions] : models) {
    const ModelEntry& entry =
        entries.emplace_back(resolve(name, mentions, common, command_line, wrap));
    for (const std::string& alias : entry.aliases) {
      if (models.contains(alias) || !aliases.insert(alias).second) {
        fail(ErrorCode::kInvalidArgument, "{}: the alias {:?} is taken; choose another",
             mentions.place, alias);
      }
    }
    if (entry.load_on_startup && ++at_startup > options.most_models && options.most_models > 0) {
      fail(ErrorCode::kInvalidArgument,
           "{}: more models have load-on-startup than --models-max {} allows", mentions.place,
           options.most_models);
    }
  }
  if (entries.empty()) {
    spdlog::warn("there is no model to serve; add one, and POST to /models/reload");
  }
  return entries;
}

}  // namespace cairn
