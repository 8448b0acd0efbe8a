#include "cli/model_source.h"

#include <array>
#include <optional>
#include <system_error>

#include "base/error.h"
#include "cli/progress_bar.h"
#include "weights/hub/local_folder.h"
#include "weights/hub/repository.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

// Small enough for any laptop, the most capable first.
constexpr std::array kDefaultModels = {
    "unsloth/Qwen3.5-0.8B-GGUF",
    "Qwen/Qwen3.5-0.8B",
    "Qwen/Qwen3-0.6B",
    "Qwen/Qwen2.5-0.5B-Instruct",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
};

struct TaggedName {
  std::string name;
  std::string tag;
};

TaggedName split_tag(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos || text.find('/', colon) != std::string::npos) {
    return {text, ""};
  }
  return {text.substr(0, colon), text.substr(colon + 1)};
}

// A path that exists keeps any colon in it.
TaggedName split_path(const std::string& text) {
  std::error_code absent;
  return fs::exists(text, absent) ? TaggedName{text, ""} : split_tag(text);
}

fs::path from_repository(const ModelSource& source, PullObserver& observer) {
  const auto [name, tag] = split_tag(source.repo);
  // As in llama.cpp, -m beside -hf names a file of the repository.
  const ModelWish wish = {tag, source.file.empty() ? source.path : source.file};
  const Repository repository(name, observer);
  if (source.offline || !source.update) {
    if (const auto model = repository.find_on_disk(wish, source.offline)) {
      return *model;
    }
  }
  if (source.offline) {
    fail(ErrorCode::kNotFound, "{} is not downloaded; run once without --offline", source.repo);
  }
  try {
    return repository.pull(wish, source.token);
  } catch (const Error& error) {
    const auto model =
        error.code() == ErrorCode::kNetwork ? repository.find_on_disk(wish, true) : std::nullopt;
    if (!model) {
      throw;
    }
    observer.notice(error.what());
    observer.notice("using the copy on disk");
    return *model;
  }
}

fs::path default_model(const ModelSource& source, PullObserver& observer) {
  for (const std::string_view name : kDefaultModels) {
    if (const auto model = Repository(std::string(name), observer).find_on_disk({}, true)) {
      if (name != kDefaultModels.front()) {
        observer.notice(
            fmt::format("using {}, which is on disk; 'cairn pull {}' gets the preferred "
                        "default model",
                        name, kDefaultModels.front()));
      }
      return *model;
    }
  }
  if (source.offline) {
    fail(ErrorCode::kNotFound,
         "no default model is downloaded; run once without --offline, or name a model with -m");
  }
  for (const char* name : kDefaultModels) {
    observer.notice(fmt::format("getting the default model {}", name));
    try {
      return Repository(name, observer).pull({}, source.token);
    } catch (const Error& error) {
      // Another model would not cure a full disk or a bad setting.
      if (error.code() == ErrorCode::kIo || error.code() == ErrorCode::kInvalidArgument) {
        throw;
      }
      observer.notice(error.what());
    }
  }
  fail(ErrorCode::kNotFound,
       "no default model could be downloaded; check the network, or name a model with -m FILE or "
       "-hf OWNER/NAME");
}

}  // namespace

bool names_folder(const std::string& name) {
  std::error_code absent;
  return fs::is_directory(split_path(name).name, absent);
}

fs::path resolve_model(const ModelSource& source) {
  ProgressBar observer;
  if (!source.repo.empty()) {
    return from_repository(source, observer);
  }
  if (names_folder(source.path)) {
    const auto [folder, tag] = split_path(source.path);
    return model_in_folder(folder, {tag, source.file}, observer);
  }
  if (!source.file.empty()) {
    fail(ErrorCode::kInvalidArgument, "--hf-file needs a repository; add -hf OWNER/NAME");
  }
  return source.path.empty() ? default_model(source, observer) : fs::path(source.path);
}

}  // namespace cairn
