#include "cli/output_files.h"

#include <algorithm>
#include <fstream>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "base/error.h"
#include "weights/hub/file_choice.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

fs::path resolved_path(const fs::path& path) {
  std::error_code unresolved;  // As for a pipe.
  const fs::path real = fs::weakly_canonical(fs::absolute(path), unresolved);
  return unresolved ? path : real;
}

// A GGUF file opens with its name, and a safetensors file with a length and then JSON.
bool holds_weights(const fs::path& path) {
  std::string start(9, ' ');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start.starts_with("GGUF") || (start[7] == '\0' && start[8] == '{');
}

// Such as the config.json or tokenizer.json beside safetensors.
bool belongs_to_checkpoint(const fs::path& path) {
  std::vector<ListedFile> files;
  std::error_code closed;
  for (const auto& entry : fs::directory_iterator(fs::absolute(path).parent_path(), closed)) {
    files.push_back({entry.path().filename().string(), 0, ""});
  }
  std::erase_if(files, [](const ListedFile& file) { return file.is_gguf(); });
  const std::optional<FileChoice> checkpoint = choose_files(files, {});
  return checkpoint &&
         std::ranges::count(checkpoint->files, path.filename().string(), &ListedFile::path) > 0;
}

}  // namespace

bool is_path_value(std::string_view value_name) {
  return value_name == "FILE" || value_name == "PATH" || value_name == kOutputFile;
}

void refuse_same_file(const Setting& input, const Setting& output) {
  if (input.value.empty() || output.value.empty()) {
    return;
  }
  if (std::error_code absent; fs::equivalent(input.value, output.value, absent) ||
                              resolved_path(input.value) == resolved_path(output.value)) {
    fail(ErrorCode::kInvalidArgument, "{} and {} both name {}; give each its own file",
         input.source, output.source, output.value);
  }
}

void refuse_model_as_output(const fs::path& output) {
  if (std::error_code absent; !fs::is_regular_file(output, absent)) {
    return;
  }
  if (holds_weights(output) || belongs_to_checkpoint(output) ||
      belongs_to_checkpoint(resolved_path(output))) {
    fail(ErrorCode::kInvalidArgument, "{} is part of a model; name another file as the output",
         output.string());
  }
}

}  // namespace cairn
