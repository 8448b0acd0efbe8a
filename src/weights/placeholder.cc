#include "weights/placeholder.h"

#include <string_view>

#include "base/error.h"

namespace cairn {

void reject_placeholder(const MappedFile& file) {
  const std::string_view text = text_of(file);
  const std::string path = file.path().string();
  if (text.empty()) {
    fail(ErrorCode::kBadModel, "{} is empty; download it again", path);
  }
  if (text.starts_with("version https://git-lfs")) {
    fail(ErrorCode::kBadModel,
         "{} is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder", path);
  }
  for (const std::string_view opening : {"<!DOCTYPE", "<!doctype", "<html"}) {
    if (text.starts_with(opening)) {
      fail(ErrorCode::kBadModel, "{} is a web page; download the file itself with `cairn pull`",
           path);
    }
  }
}

}  // namespace cairn
