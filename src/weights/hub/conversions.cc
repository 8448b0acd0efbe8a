#include "weights/hub/conversions.h"

#include <system_error>

#include "base/digest.h"
#include "base/error.h"
#include "weights/convert/convert.h"
#include "weights/hub/folder_lock.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(const Conversion& conversion) {
  return conversion.store / fingerprint(fmt::format("{} {} {}", kConverterVersion,
                                                    conversion.quantization, conversion.identity));
}

}  // namespace

std::optional<fs::path> Conversion::find() const {
  // The file's name follows the letter case in which a repository was first asked for.
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_of(*this), absent)) {
    if (entry.path().extension() == ".gguf") {
      return entry.path();
    }
  }
  return std::nullopt;
}

fs::path Conversion::make(PullObserver& observer) const {
  if (const auto done = find()) {
    return *done;
  }
  const FolderLock lock(store, observer);
  if (const auto done_meanwhile = find()) {
    return *done_meanwhile;
  }
  fs::path output =
      folder_of(*this) / fmt::format("{}-{}.gguf", checkpoint.filename().string(), quantization);
  const std::string task = "Converting to " + quantization;
  convert_to_gguf(checkpoint, quantization, output, [&](std::size_t done, std::size_t total) {
    observer.progress(task, done, total);
  });
  return output;
}

}  // namespace cairn
