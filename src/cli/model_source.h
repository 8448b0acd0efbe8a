#pragma once

#include <filesystem>
#include <string>

namespace cairn {

// Where the flags say that a model comes from.
struct ModelSource {
  std::string path;   // -m: a GGUF file, or FOLDER[:QUANT].
  std::string repo;   // -hf: OWNER/NAME[:QUANT].
  std::string file;   // -hff: one file of that repository.
  std::string token;  // -hft; HF_TOKEN when empty.
  bool offline = false;
  bool update = false;  // Ask the hub even when the model is on disk.
};

// Whether `name` is a folder, with or without :QUANT after it.
bool names_folder(const std::string& name);

// The GGUF file to load, downloaded and converted first if need be, with progress on stderr.
// With neither a path nor a repository it is the default model.
std::filesystem::path resolve_model(const ModelSource& source);

}  // namespace cairn
