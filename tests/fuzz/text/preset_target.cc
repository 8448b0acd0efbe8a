#include <spdlog/spdlog.h>

#include <algorithm>

#include "cli/http_flags.h"
#include "cli/model_catalogue.h"
#include "fuzz/files/scratch.h"
#include "fuzz/text/text_targets.h"

namespace cairn::fuzz {

// Every value is checked, but no model is loaded.
void run_presets(std::string_view text) {
  // Some values name a file to read, which must not be a device.
  std::string confined(text);
  std::replace(std::ranges::find(confined, '='), confined.end(), '/', '_');

  HttpOptions http;
  Flags server_flags("serve", "", {});
  add_http_flags(server_flags, http);
  spdlog::set_level(spdlog::level::off);
  read_catalogue({.preset_path = put_file(scratch_path("models.ini"), confined), .folder = ""},
                 server_flags, {}, {});
}

}  // namespace cairn::fuzz
