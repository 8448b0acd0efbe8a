#include "weights/hub/file_choice.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "weights/convert/convert.h"
#include "weights/quantization.h"

namespace cairn {
namespace {

constexpr std::size_t kMostNamesShown = 40;

const ListedFile* find_file(std::span<const ListedFile> files, std::string_view path) {
  const auto found = std::ranges::find(files, path, &ListedFile::path);
  return found == files.end() ? nullptr : &*found;
}

// A path such as "model-00002-of-00003.gguf".
struct PartName {
  std::string stem;
  int number = 1;
  int count = 1;

  explicit PartName(const std::string& path) {
    constexpr std::string_view kShape = "-00000-of-00000.gguf";
    const auto fits = [](char shape, char c) {
      return shape == '0' ? c >= '0' && c <= '9' : shape == c;
    };
    const std::size_t start = path.size() - std::min(path.size(), kShape.size());
    if (std::ranges::equal(kShape, std::string_view(path).substr(start), fits)) {
      stem = path.substr(0, start);
      number = std::stoi(path.substr(start + 1, 5));
      count = std::stoi(path.substr(start + 10, 5));
    }
  }

  std::string path_of(int part) const {
    return fmt::format("{}-{:05}-of-{:05}.gguf", stem, part, count);
  }
};

// Vision projectors and importance matrices are GGUF files too.
bool starts_weights(const ListedFile& file) {
  const std::string name = lower_case(file.name());
  return file.is_gguf() && name.find("mmproj") == std::string::npos &&
         name.find("imatrix") == std::string::npos && PartName(file.path).number == 1;
}

constexpr std::array<std::string_view, 4> kDrafterKinds = {"mtp", "eagle3", "dflash", "dspark"};

// Empty for a model. "MTP" inside a name marks a whole model that has kept its head.
std::string_view drafter_kind(std::string_view path) {
  const std::string name = lower_case(path.substr(path.rfind('/') + 1));  // npos + 1 is 0.
  const auto has = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  if (name.starts_with("mtp-") || name.starts_with("mtp_") ||
      (has("gemma-4") && has("assistant"))) {
    return kDrafterKinds.front();
  }
  const auto* kind = std::find_if(kDrafterKinds.begin() + 1, kDrafterKinds.end(), has);
  return kind == kDrafterKinds.end() ? "" : *kind;
}

bool starts_model(const ListedFile& file) {
  return starts_weights(file) && !names_drafter(file.path);
}

const ListedFile* find_tagged(std::span<const ListedFile> files, std::string_view tag,
                              std::string_view kind) {
  const auto found = std::ranges::find_if(files, [&](const ListedFile& file) {
    return starts_weights(file) && drafter_kind(file.path) == kind &&
           (tag.empty() || has_tag(file, tag));
  });
  return found == files.end() ? nullptr : &*found;
}

const ListedFile* find_of_kind(std::span<const ListedFile> files, std::string_view tag,
                               std::string_view kind) {
  if (!tag.empty()) {
    return find_tagged(files, tag, kind);
  }
  for (const char* usual : {"Q4_K_M", "Q8_0", ""}) {
    if (const ListedFile* file = find_tagged(files, usual, kind)) {
      return file;
    }
  }
  return nullptr;
}

const ListedFile* find_gguf(std::span<const ListedFile> files, const ModelWish& wish) {
  if (!wish.file.empty()) {
    const ListedFile* file = find_file(files, wish.file);
    return file != nullptr && file->is_gguf() ? file : nullptr;
  }
  const std::string tag = lower_case(wish.tag);
  for (const std::string_view kind : kDrafterKinds) {
    if (tag == kind || tag.starts_with(fmt::format("{}-", kind))) {
      if (const ListedFile* file =
              find_of_kind(files, tag.substr(std::min(tag.size(), kind.size() + 1)), kind)) {
        return file;
      }
    }
  }
  return find_of_kind(files, tag, "");
}

// Stops before the first part that is missing.
std::vector<ListedFile> parts_of(std::span<const ListedFile> files, const ListedFile& member) {
  const PartName name(member.path);
  if (name.count <= 1) {
    return {member};
  }
  std::vector<ListedFile> parts;
  for (int number = 1; number <= name.count; ++number) {
    const ListedFile* part = find_file(files, name.path_of(number));
    if (part == nullptr) {
      break;
    }
    parts.push_back(*part);
  }
  return parts;
}

// What the converter reads, with the small files first. Empty when there is no checkpoint.
std::vector<ListedFile> checkpoint_files(std::span<const ListedFile> files) {
  const ListedFile* whole = find_file(files, "model.safetensors");
  const ListedFile* index = find_file(files, "model.safetensors.index.json");
  if (find_file(files, "config.json") == nullptr || (whole == nullptr && index == nullptr)) {
    return {};
  }
  std::vector<ListedFile> chosen;
  for (const char* path : {"config.json", "tokenizer.json", "tokenizer_config.json",
                           "generation_config.json", "chat_template.jinja", "chat_template.json"}) {
    if (const ListedFile* file = find_file(files, path)) {
      chosen.push_back(*file);
    }
  }
  chosen.push_back(whole != nullptr ? *whole : *index);
  for (const ListedFile& file : files) {
    // Mistral publishes its weights a second time, as "consolidated".
    if (whole == nullptr && file.path == file.name() && file.path.ends_with(".safetensors") &&
        !file.path.starts_with("consolidated")) {
      chosen.push_back(file);
    }
  }
  return chosen;
}

const ListedFile* find_lone_drafter(std::span<const ListedFile> files, const ModelWish& wish) {
  if (!wish.file.empty() || std::ranges::any_of(files, starts_model)) {
    return nullptr;
  }
  for (const std::string_view kind : kDrafterKinds) {
    if (const ListedFile* file = find_of_kind(files, wish.tag, kind)) {
      return file;
    }
  }
  return nullptr;
}

std::optional<FileChoice> with_all_parts(std::span<const ListedFile> files,
                                         const ListedFile& gguf) {
  std::vector<ListedFile> parts = parts_of(files, gguf);
  if (std::cmp_less(parts.size(), PartName(gguf.path).count)) {
    return std::nullopt;
  }
  return FileChoice{std::move(parts), ""};
}

std::string model_names(std::span<const ListedFile> files) {
  std::string names;
  std::size_t count = 0;
  for (const ListedFile& file : files) {
    if (starts_weights(file) && count++ < kMostNamesShown) {
      names += "\n  " + file.path;
    }
  }
  if (count > kMostNamesShown) {
    names += fmt::format("\n  and {} more", count - kMostNamesShown);
  }
  return names;
}

}  // namespace

std::string FileChoice::identity() const {
  std::string lines;
  for (const ListedFile& file : files) {
    lines += fmt::format("{} {}\n", file.checksum, file.name());
  }
  return lines;
}

// As in llama.cpp, a dot or dash follows the tag. Here it also starts a word, or F16 would find
// BF16.
bool has_tag(const ListedFile& file, std::string_view tag) {
  const std::string path = "/" + lower_case(file.path);
  const std::string wanted = lower_case(tag);
  for (std::size_t at = path.find(wanted, 1); at != std::string::npos;
       at = path.find(wanted, at + 1)) {
    const char after = path[at + wanted.size()];
    if ((after == '.' || after == '-') &&
        std::isalnum(static_cast<unsigned char>(path[at - 1])) == 0) {
      return true;
    }
  }
  return false;
}

bool names_drafter(std::string_view name) {
  return !drafter_kind(name).empty();
}

std::optional<std::string> model_name_of(const ListedFile& file) {
  if (!starts_model(file)) {
    return std::nullopt;
  }
  const std::string name = file.name();
  const PartName part(name);
  return part.stem.empty() ? name.substr(0, name.rfind('.')) : part.stem;
}

std::optional<FileChoice> choose_files(std::span<const ListedFile> files, const ModelWish& wish,
                                       Drafters drafters) {
  if (const ListedFile* gguf = find_gguf(files, wish)) {
    return with_all_parts(files, *gguf);
  }
  const Quantization* mix = find_quantization(wish.tag.empty() ? "Q8_0" : wish.tag);
  std::vector<ListedFile> checkpoint = checkpoint_files(files);
  if (checkpoint.empty() || mix == nullptr || !wish.file.empty()) {
    const ListedFile* drafter =
        drafters == Drafters::kLastResort ? find_lone_drafter(files, wish) : nullptr;
    return drafter != nullptr ? with_all_parts(files, *drafter) : std::nullopt;
  }
  return FileChoice{std::move(checkpoint), std::string(mix->tag)};
}

FileChoice require_files(std::span<const ListedFile> files, const ModelWish& wish,
                         std::string_view source) {
  if (std::optional<FileChoice> choice = choose_files(files, wish, Drafters::kLastResort)) {
    return std::move(*choice);
  }
  if (const ListedFile* gguf = find_gguf(files, wish)) {
    const int missing = static_cast<int>(parts_of(files, *gguf).size()) + 1;
    fail(ErrorCode::kNotFound, "{} lacks {}, a part of the model; choose another one", source,
         PartName(gguf->path).path_of(missing));
  }
  if (const std::string names = model_names(files); !names.empty()) {
    fail(ErrorCode::kNotFound, "{} has no GGUF file for {:?}; choose one of:{}", source,
         wish.file.empty() ? wish.tag : wish.file, names);
  }
  if (checkpoint_files(files).empty()) {
    fail(ErrorCode::kNotFound,
         "{} has neither a GGUF model nor config.json with safetensors weights; choose a source "
         "that has one",
         source);
  }
  if (wish.file.empty()) {
    canonical_quantization(wish.tag);  // Throws, listing the tags.
  }
  fail(ErrorCode::kNotFound, "{} has no GGUF file {:?}; name no file, to convert its safetensors",
       source, wish.file);
}

}  // namespace cairn
