#include <filesystem>
#include <string>
#include <system_error>

#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/model_source.h"
#include "text/printable.h"

namespace cairn {

void run_pull(Arguments arguments) {
  std::string name;
  ModelSource source;
  source.update = true;
  Flags flags("pull",
              "Downloads or updates a model, converts it if need be, and prints its GGUF's path.",
              {"cairn pull unsloth/Qwen3.5-0.8B-GGUF:Q8_0", "cairn pull Qwen/Qwen3-0.6B",
               "cairn pull ./my-checkpoint:F16", "cairn pull default"});
  flags.add_positional("MODEL", "OWNER/NAME[:QUANT], FOLDER[:QUANT] or 'default'", name);
  flags.add({"-hff,--hf-file", "One GGUF file of the repository", "LLAMA_ARG_HF_FILE"}, "FILE",
            source.file);
  add_hub_access_flags(flags, source);
  if (!flags.parse(arguments)) {
    return;
  }
  std::error_code absent;
  if (names_folder(name)) {
    source.path = name;
  } else if (name.empty() || name.front() == '/' || name.front() == '.' ||
             std::filesystem::exists(name, absent)) {
    fail(ErrorCode::kNotFound, "{:?} is no folder; give a model's folder, or OWNER/NAME", name);
  } else if (name != "default") {
    source.repo = name;
  }
  // A script needs the path as it is.
  const std::string path = resolve_model(source).string();
  fmt::print("{}\n", is_terminal(stdout) ? printable(path) : path);
}

}  // namespace cairn
