#pragma once

#include <string>
#include <vector>

namespace cairn {

// `place` is for messages, as in "models.ini, line 7".
struct PresetLine {
  std::string key;
  std::string value;
  std::string place;
};

struct PresetSection {
  std::string name;
  std::string place;
  std::vector<PresetLine> lines = {};
};

// The sections of an INI file in llama-server's dialect, in order. It checks the format's version,
// and knows no other key. Throws kIo, or kInvalidArgument with the line.
std::vector<PresetSection> read_preset_file(const std::string& path);

}  // namespace cairn
