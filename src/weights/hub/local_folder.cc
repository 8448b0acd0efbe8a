#include "weights/hub/local_folder.h"

#include <algorithm>
#include <vector>

#include "base/digest.h"
#include "base/error.h"
#include "weights/hub/conversions.h"
#include "weights/hub/settings.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

std::vector<ListedFile> list_folder(const fs::path& folder) {
  std::vector<ListedFile> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    // macOS leaves "._NAME" files beside what it copies.
    if (std::error_code broken; entry.is_regular_file(broken) && !name.starts_with('.')) {
      files.push_back({name, entry.file_size(), ""});
    }
  }
  std::ranges::sort(files, {}, &ListedFile::path);
  return files;
}

// Sizes and times stand in for checksums, which would take as long as reading the weights.
std::string identity_of(const fs::path& folder, const FileChoice& choice) {
  std::string identity;
  for (const ListedFile& file : choice.files) {
    identity += fmt::format("{} {} {}\n", file.path, file.size,
                            fs::last_write_time(folder / file.path).time_since_epoch().count());
  }
  return identity;
}

bool holds_model(const fs::path& folder) {
  try {
    return choose_files(list_folder(folder), {}).has_value();
  } catch (const fs::filesystem_error&) {
    return false;  // A file, or a closed folder such as lost+found.
  }
}

[[noreturn]] void fail_to_read(const fs::filesystem_error& error) {
  fail(ErrorCode::kIo, "cannot read {}: {}; check the path and its permissions",
       error.path1().string(), error.code().message());
}

}  // namespace

fs::path model_in_folder(const fs::path& folder, const ModelWish& wish, PullObserver& observer) {
  try {
    const fs::path real = fs::canonical(folder);
    const FileChoice choice = require_files(list_folder(real), wish, folder.string());
    if (choice.quantization.empty()) {
      return real / choice.files.front().path;
    }
    return Conversion{real, identity_of(real, choice), choice.quantization,
                      cache_folder() / "folders" / fingerprint(real.string())}
        .make(observer);
  } catch (const fs::filesystem_error& error) {
    fail_to_read(error);
  }
}

std::map<std::string, fs::path> list_models(const fs::path& folder) {
  try {
    std::map<std::string, fs::path> models;
    for (const ListedFile& file : list_folder(folder)) {
      if (const std::optional<std::string> name = model_name_of(file)) {
        models.emplace(*name, folder / file.path);
      }
    }
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const std::string name = entry.path().filename().string();
      if (!name.starts_with('.') && holds_model(entry.path())) {
        models.emplace(name, entry.path());
      }
    }
    return models;
  } catch (const fs::filesystem_error& error) {
    fail_to_read(error);
  }
}

}  // namespace cairn
