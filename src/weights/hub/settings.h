#pragma once

#include <filesystem>
#include <string>

namespace cairn {

// How to reach the hub.
struct HubSettings {
  std::string endpoint;  // Ends without a slash.
  std::string token;
  bool token_is_saved = false;  // It is that of `hf auth login`, which nobody gave to Cairn.
  // Where either is empty, libcurl's own default applies.
  std::string certificate_file;
  std::string certificate_folder;
  long stall_seconds = 60;
};

// From the environment, but for a `token` that is not empty. Throws kInvalidArgument.
HubSettings hub_settings(const std::string& token);

// The certificates that the user or the system trusts, or empty for libcurl's own.
std::string certificate_file();

// $XDG_CACHE_HOME/cairn, or else ~/.cache/cairn. Throws kInvalidArgument when neither is known.
std::filesystem::path cache_folder();

}  // namespace cairn
