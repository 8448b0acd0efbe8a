#include "cli/preset_file.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <sstream>
#include <string_view>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/text_file.h"
#include "cli/blanks.h"

namespace cairn {
namespace {

constexpr std::string_view kCommentMarks = ";#";
constexpr std::string_view kPresetVersion = "1";
constexpr std::size_t kLongestQuote = 80;
// Each section is compared with the others, and so is each of its settings.
constexpr std::size_t kMostSections = 4096;
constexpr std::size_t kMostSectionLines = 512;

bool is_blank_or_comment(std::string_view text) {
  text = without_blanks(text);
  return text.empty() || kCommentMarks.find(text.front()) != std::string_view::npos;
}

PresetSection parse_heading(std::string_view line, const std::string& place) {
  const std::size_t close = line.find(']');
  const std::string_view name = without_blanks(line.substr(1, close - 1));
  if (close == std::string_view::npos || name.empty() ||
      !is_blank_or_comment(line.substr(close + 1))) {
    fail(ErrorCode::kInvalidArgument, "{}: expected [NAME], got {:?}", place,
         line.substr(0, kLongestQuote));
  }
  return {std::string(name), place};
}

PresetLine parse_setting(std::string_view line, const std::string& place) {
  const std::size_t mark = line.find_first_of(kCommentMarks);
  const std::string_view setting = line.substr(0, mark);
  const std::size_t equals = setting.find('=');
  if (equals == std::string_view::npos || equals == 0) {
    fail(ErrorCode::kInvalidArgument, "{}: expected KEY = VALUE or [NAME], got {:?}", place,
         line.substr(0, kLongestQuote));
  }
  // It may have been meant as a part of the value.
  if (mark != std::string_view::npos && without_blanks(setting) == setting) {
    spdlog::warn("{}: '{}' starts a comment, so the value ends before it", place, line[mark]);
  }
  return {std::string(without_blanks(setting.substr(0, equals))),
          std::string(without_blanks(setting.substr(equals + 1))), place};
}

void add_section(PresetSection section, std::vector<PresetSection>& sections) {
  if (sections.size() == kMostSections) {
    fail(ErrorCode::kInvalidArgument, "{}: a preset file may have at most {} sections",
         section.place, kMostSections);
  }
  const auto same = std::ranges::find(sections, section.name, &PresetSection::name);
  if (same != sections.end()) {
    fail(ErrorCode::kInvalidArgument, "{}: the section {:?} is already at {}; join the two",
         section.place, section.name, same->place);
  }
  sections.push_back(std::move(section));
}

void add_setting(PresetLine setting, std::vector<PresetSection>& sections) {
  if (lower_case(setting.key) == "version") {
    if (setting.value != kPresetVersion) {
      fail(ErrorCode::kInvalidArgument,
           "{}: this release reads presets of version {}, not {:?}; correct it, or upgrade Cairn",
           setting.place, kPresetVersion, setting.value);
    }
  } else if (sections.empty()) {
    fail(ErrorCode::kInvalidArgument,
         "{}: {:?} is in no section; put it under [*] or a model's [NAME]", setting.place,
         setting.key);
  } else if (sections.back().lines.size() == kMostSectionLines) {
    fail(ErrorCode::kInvalidArgument, "{}: a section may have at most {} settings", setting.place,
         kMostSectionLines);
  } else {
    sections.back().lines.push_back(std::move(setting));
  }
}

}  // namespace

std::vector<PresetSection> read_preset_file(const std::string& path) {
  std::vector<PresetSection> sections;
  std::istringstream text(read_text_file(path));
  std::size_t number = 0;
  for (std::string whole_line; std::getline(text, whole_line);) {
    const std::string place = fmt::format("{}, line {}", path, ++number);
    const std::string_view line = without_blanks(whole_line);
    if (line.starts_with('[')) {
      add_section(parse_heading(line, place), sections);
    } else if (!is_blank_or_comment(line)) {
      add_setting(parse_setting(line, place), sections);
    }
  }
  return sections;
}

}  // namespace cairn
