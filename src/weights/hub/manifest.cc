#include "weights/hub/manifest.h"

#include <algorithm>
#include <span>

#include "base/ascii.h"
#include "base/atomic_file.h"
#include "base/error.h"
#include "weights/convert/json_value.h"

namespace cairn {
namespace {

constexpr std::size_t kVersion = 1;

Manifest parse(const JsonValue& json, const std::filesystem::path& path) {
  if (json["version"].count() != kVersion) {
    fail(ErrorCode::kUnsupported,
         "{} has version {}, but this Cairn reads version {}; upgrade Cairn, or delete that file",
         path.string(), json["version"].count(), kVersion);
  }
  Manifest manifest;
  manifest.usual = json["usual"].text();
  if (!manifest.usual.empty() && !is_plain_path(manifest.usual)) {
    json["usual"].reject("a plain path");
  }
  for (const JsonValue& entry : json["files"].elements()) {
    const ListedFile file = {entry["path"].text(), entry["size"].count(), entry["checksum"].text()};
    if (!is_plain_path(file.path) || !is_checksum(file.checksum)) {
      entry.reject("a plain path and a checksum");
    }
    manifest.files.push_back(file);
  }
  return manifest;
}

}  // namespace

Manifest Manifest::read(const std::filesystem::path& path, PullObserver& observer) {
  try {
    const JsonValue json = JsonValue::read_if_present(path);
    return json.present() ? parse(json, path) : Manifest();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kBadModel) {
      throw;
    }
    observer.notice(fmt::format("ignoring {}, which is damaged", path.string()));
    return {};
  }
}

void Manifest::write(const std::filesystem::path& path) const {
  // Plain paths need no escapes.
  std::string text = fmt::format(R"({{"version": {}, "usual": "{}", "files": [)", kVersion, usual);
  for (const ListedFile& file : files) {
    text += &file == &files.front() ? "\n" : ",\n";
    text += fmt::format(R"(  {{"path": "{}", "size": {}, "checksum": "{}"}})", file.path, file.size,
                        file.checksum);
  }
  text += "\n]}\n";
  AtomicFile output(path);
  output.write(std::as_bytes(std::span(text)));
  output.commit();
}

void Manifest::record(const FileChoice& choice, const ModelWish& wish) {
  const bool is_checkpoint = !choice.quantization.empty();
  std::erase_if(files, [&](const ListedFile& file) {
    return (is_checkpoint && !file.is_gguf()) ||
           std::ranges::find(choice.files, file.path, &ListedFile::path) != choice.files.end();
  });
  files.insert(files.begin(), choice.files.begin(), choice.files.end());
  if (!wish.is_specific()) {
    usual = is_checkpoint ? choice.quantization : choice.files.front().path;
  }
}

ModelWish Manifest::usual_wish() const {
  return lower_case(usual).ends_with(".gguf") ? ModelWish{"", usual} : ModelWish{usual, ""};
}

}  // namespace cairn
