#include "weights/hub/stored_models.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <optional>
#include <set>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/ascii.h"
#include "base/digest.h"
#include "base/error.h"
#include "weights/hub/folder_lock.h"
#include "weights/hub/manifest.h"
#include "weights/hub/settings.h"

namespace cairn {
namespace {

namespace fs = std::filesystem;

using StoredKind = StoredModel::Kind;

struct StoredSource {
  std::string name;
  fs::path folder;
  bool is_repository;

  fs::path conversions() const { return is_repository ? folder / "converted" : folder; }
};

// Sorted, and empty for what is no folder.
std::vector<fs::path> children_of(const fs::path& folder) {
  std::vector<fs::path> paths;
  if (fs::is_directory(folder)) {
    paths.assign(fs::directory_iterator(folder), {});
  }
  std::ranges::sort(paths);
  return paths;
}

std::size_t size_if_present(const fs::path& path) {
  std::error_code absent;
  const std::size_t size = fs::file_size(path, absent);
  return absent ? 0 : size;
}

bool names_gguf(const fs::path& path) {
  return lower_case(path.extension().string()) == ".gguf";
}

std::vector<StoredSource> stored_sources() {
  std::vector<StoredSource> sources;
  for (const fs::path& owner : children_of(cache_folder() / "models")) {
    for (const fs::path& folder : children_of(owner)) {
      sources.push_back({(owner.filename() / folder.filename()).string(), folder, true});
    }
  }
  for (const fs::path& folder : children_of(cache_folder() / "folders")) {
    sources.push_back({"folder-" + folder.filename().string(), folder, false});
  }
  std::erase_if(sources, [](const StoredSource& each) { return !fs::is_directory(each.folder); });
  return sources;
}

// A snapshot is named after all the files that belong in it.
bool has_all_files(const fs::path& snapshot, const std::vector<ListedFile>& files) {
  const ModelWish wish = {"", files.front().is_gguf() ? files.front().path : ""};
  const std::optional<FileChoice> choice = choose_files(files, wish);
  return choice && snapshot.filename() == fingerprint(choice->identity());
}

// A manifest that was lost, and perhaps rebuilt by one pull, lacks good models. So one that it
// does not list is a leftover only if it is unfinished, or if other files have taken its names.
bool is_current(const fs::path& snapshot, const std::vector<ListedFile>& files,
                const Manifest& manifest) {
  const auto is_listed = [&](const ListedFile& file) {
    return std::ranges::count(manifest.files, file.checksum, &ListedFile::checksum) > 0;
  };
  const auto name_is_listed = [&](const ListedFile& file) {
    return std::ranges::count(manifest.files, file.path, &ListedFile::name) > 0;
  };
  return std::ranges::all_of(files, is_listed) ||
         (std::ranges::none_of(files, name_is_listed) && has_all_files(snapshot, files));
}

StoredModel read_snapshot(const StoredSource& source, const fs::path& snapshot,
                          const Manifest& manifest) {
  StoredModel model = {source.name, StoredKind::kSafetensors, {}, 0, snapshot, {}};
  std::set<fs::path> links;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot)) {
    if (entry.is_symlink()) {
      links.insert(entry.path());
    }
  }
  std::vector<ListedFile> files;
  bool links_hold = !links.empty();
  for (const fs::path& link : links) {
    // Only the name counts, so a link that was edited leads nowhere else.
    const std::string checksum = fs::read_symlink(link).filename().string();
    const fs::path blob = source.folder / "blobs" / checksum;
    const bool is_there = is_checksum(checksum) && fs::exists(blob);
    if (is_there && std::ranges::count(model.blobs, blob) == 0) {
      model.blobs.push_back(blob);
      model.bytes += size_if_present(blob);
    }
    links_hold = links_hold && is_there;
    files.push_back({link.filename().string(), 0, checksum});
    if (model.gguf.empty() && names_gguf(link)) {
      model.gguf = link;
      model.kind = StoredKind::kDownloaded;
    }
  }
  if (!links_hold || !is_current(snapshot, files, manifest)) {
    model.kind = StoredKind::kLeftover;
  }
  return model;
}

std::vector<StoredModel> read_downloads(const StoredSource& source, PullObserver& observer) {
  const Manifest manifest = Manifest::read(source.folder / kManifestName, observer);
  std::vector<StoredModel> models;
  std::set<fs::path> linked;
  for (const fs::path& snapshot : children_of(source.folder / "snapshots")) {
    if (fs::is_directory(snapshot)) {
      const StoredModel& model = models.emplace_back(read_snapshot(source, snapshot, manifest));
      linked.insert(model.blobs.begin(), model.blobs.end());
    }
  }
  StoredModel loose = {source.name, StoredKind::kLeftover, {}, 0, {}, {}};
  for (const fs::path& blob : children_of(source.folder / "blobs")) {
    if (is_checksum(blob.stem().string()) && !linked.contains(blob)) {
      loose.blobs.push_back(blob);
      loose.bytes += size_if_present(blob);
    }
  }
  if (!loose.blobs.empty()) {
    models.push_back(std::move(loose));
  }
  return models;
}

std::vector<StoredModel> read_stored(const StoredSource& source, PullObserver& observer) {
  std::vector<StoredModel> models;
  if (source.is_repository) {
    models = read_downloads(source, observer);
  }
  for (const fs::path& folder : children_of(source.conversions())) {
    StoredModel model = {source.name, StoredKind::kLeftover, {}, 0, folder, {}};
    for (const fs::path& file : children_of(folder)) {
      model.bytes += size_if_present(file);
      if (names_gguf(file)) {
        model.gguf = file;
        model.kind = StoredKind::kConverted;
      }
    }
    if (fs::is_directory(folder)) {
      models.push_back(std::move(model));
    }
  }
  std::ranges::stable_sort(models, {}, [](const StoredModel& model) {
    return std::tuple(model.kind, model.gguf.filename());
  });
  return models;
}

// Moves what `part` names out of `models`. A name wins over a tag.
std::vector<StoredModel> take_part(std::vector<StoredModel>& models, const std::string& part,
                                   const std::string& source) {
  const auto take = [&](const auto& fits) {
    const auto rest = std::ranges::stable_partition(models, std::not_fn(fits));
    std::vector<StoredModel> taken(rest.begin(), rest.end());
    models.erase(rest.begin(), rest.end());
    return taken;
  };
  std::vector<StoredModel> taken = take([&](const StoredModel& model) {
    return part.empty() || part == name_of(model.kind) ||
           part == lower_case(model.gguf.filename().string());
  });
  if (!taken.empty() || part.empty()) {
    return taken;
  }
  taken = take([&](const StoredModel& model) {
    return has_tag({model.gguf.filename().string(), 0, ""}, part);
  });
  std::set<std::string> names;
  for (const StoredModel& model : taken) {
    names.insert(model.gguf.filename().string());
  }
  if (names.empty()) {
    fail(ErrorCode::kNotFound, "{} has no {:?} on disk; 'cairn models list' shows what it has",
         source, part);
  }
  if (names.size() > 1) {
    fail(ErrorCode::kInvalidArgument, "{:?} fits several files; put one's name after the colon: {}",
         part, fmt::join(names, ", "));
  }
  return taken;
}

void delete_files(const std::vector<StoredModel>& doomed, const std::vector<StoredModel>& kept) {
  std::set<fs::path> needed;
  for (const StoredModel& model : kept) {
    needed.insert(model.blobs.begin(), model.blobs.end());
  }
  for (const StoredModel& model : doomed) {
    if (!model.folder.empty()) {
      fs::remove_all(model.folder);
    }
    for (const fs::path& blob : model.blobs) {
      if (!needed.contains(blob)) {
        fs::remove(blob);
      }
    }
  }
}

// A checkpoint's entries stay, since its conversions are found by them.
void forget_deleted_ggufs(const StoredSource& source, const std::vector<StoredModel>& kept,
                          PullObserver& observer) {
  Manifest manifest = Manifest::read(source.folder / kManifestName, observer);
  const std::size_t deleted = std::erase_if(manifest.files, [&](const ListedFile& file) {
    const auto holds_file = [&](const StoredModel& model) {
      return std::ranges::count(model.blobs, source.folder / "blobs" / file.checksum) > 0 &&
             fs::is_symlink(model.folder / file.name());
    };
    return file.is_gguf() && std::ranges::none_of(kept, holds_file);
  });
  if (deleted > 0) {
    if (!choose_files(manifest.files, manifest.usual_wish(), Drafters::kLastResort)) {
      manifest.usual.clear();
    }
    manifest.write(source.folder / kManifestName);
  }
}

std::vector<StoredModel> remove_from(const StoredSource& source, const std::string& part,
                                     PullObserver& observer) {
  // In the order in which a pull takes them.
  std::optional<FolderLock> downloads_lock;
  if (source.is_repository) {
    downloads_lock.emplace(source.folder, observer);
  }
  const FolderLock conversions_lock(source.conversions(), observer);

  std::vector<StoredModel> kept = read_stored(source, observer);
  std::vector<StoredModel> doomed = take_part(kept, part, source.name);
  delete_files(doomed, kept);
  if (!kept.empty()) {
    forget_deleted_ggufs(source, kept, observer);
    return doomed;
  }
  conversions_lock.remove_folder();
  if (downloads_lock) {
    std::error_code not_empty;  // What somebody else put there stays.
    for (const char* name : {kManifestName, "blobs", "snapshots"}) {
      fs::remove(source.folder / name, not_empty);
    }
    downloads_lock->remove_folder();
  }
  return doomed;
}

}  // namespace

std::string_view name_of(StoredModel::Kind kind) {
  switch (kind) {
    case StoredKind::kDownloaded:
      return "downloaded";
    case StoredKind::kConverted:
      return "converted";
    case StoredKind::kSafetensors:
      return "safetensors";
    case StoredKind::kLeftover:
      break;
  }
  return "leftover";
}

std::vector<StoredModel> list_stored_models(PullObserver& observer) {
  try {
    std::vector<StoredModel> models;
    for (const StoredSource& source : stored_sources()) {
      std::ranges::move(read_stored(source, observer), std::back_inserter(models));
    }
    return models;
  } catch (const fs::filesystem_error& error) {
    fail(ErrorCode::kIo, "cannot read {}: {}", error.path1().string(), error.code().message());
  }
}

std::vector<StoredModel> remove_stored_models(std::string_view source, std::string_view part,
                                              PullObserver& observer) {
  try {
    // The name is only looked up, so it never becomes a path.
    const std::vector<StoredSource> sources = stored_sources();
    const auto found = std::ranges::find(sources, lower_case(source), &StoredSource::name);
    if (found == sources.end()) {
      fail(ErrorCode::kNotFound, "{:?} is not on disk; 'cairn models list' shows what is", source);
    }
    return remove_from(*found, lower_case(part), observer);
  } catch (const fs::filesystem_error& error) {
    fail(ErrorCode::kIo, "cannot remove {}: {}", error.path1().string(), error.code().message());
  }
}

}  // namespace cairn
