#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weights/hub/listed_file.h"

namespace cairn {

// Which of a repository's or folder's models is wanted. With neither field it is the usual one.
struct ModelWish {
  // Such as Q4_K_M, in any letter case. One such as mtp or dflash-Q8_0 asks for that drafter.
  std::string tag;
  std::string file;  // The path of a GGUF file. It overrides the tag.

  bool is_specific() const { return !tag.empty() || !file.empty(); }
};

// The files that make up one model.
struct FileChoice {
  // A GGUF's parts in order, or a checkpoint that starts with config.json.
  std::vector<ListedFile> files;
  // What to convert a checkpoint to. Empty for a GGUF.
  std::string quantization;

  // The files' checksums and names, in order. Folders in the cache are named after it.
  std::string identity() const;
};

// The file's name without ".gguf" and a part's number. Nothing unless a model starts with it.
std::optional<std::string> model_name_of(const ListedFile& file);

// Whether the file's path has `tag` as a word, in any letter case.
bool has_tag(const ListedFile& file, std::string_view tag);

// Whether a repository's name or a file's path is that of a drafter, which runs beside a model.
bool names_drafter(std::string_view name);

// Whether a drafter that was not asked for will do where there is no model.
enum class Drafters { kPassOver, kLastResort };

// Prefers a GGUF to a checkpoint, and among equals the earlier file.
std::optional<FileChoice> choose_files(std::span<const ListedFile> files, const ModelWish& wish,
                                       Drafters drafters = Drafters::kPassOver);

// The same among all of a source's files, so a drafter is the last resort. It throws kNotFound or
// kInvalidArgument, saying what `source` offers instead.
FileChoice require_files(std::span<const ListedFile> files, const ModelWish& wish,
                         std::string_view source);

}  // namespace cairn
