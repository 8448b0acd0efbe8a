#include "cli/decide/spool.h"

#include <cstdlib>
#include <optional>

#include "base/error.h"

namespace cairn {

void write_at(const OpenFile& file, std::size_t offset, std::string_view text,
              const std::string& path) {
  if (!file.write_at(offset, text)) {
    fail(ErrorCode::kIo, "cannot write {} ({})", path, last_system_error());
  }
}

std::string read_at(const OpenFile& file, Spool::Place place, const std::string& path) {
  std::string text(place.size, '\0');
  if (const std::optional<std::size_t> count = file.read_at(place.offset, text);
      count != place.size) {
    fail(ErrorCode::kIo, "cannot read {} ({})", path,
         count ? "it has been cut short" : last_system_error());
  }
  return text;
}

Spool::Spool() {
  const char* variable = std::getenv("TMPDIR");
  const std::string folder = variable != nullptr && *variable != '\0' ? variable : "/tmp";
  path_ = folder + "/cairn-decide-XXXXXX";
  file_ = OpenFile::temporary(path_);
  if (!file_.is_open()) {
    fail(ErrorCode::kIo, "cannot make a temporary file in {} ({}); set TMPDIR to another folder",
         folder, last_system_error());
  }
}

Spool::Place Spool::add(std::string_view text) {
  const Place place{size_, text.size()};
  write_at(file_, size_, text, path_);
  size_ += text.size();
  return place;
}

std::string Spool::read(Place place) const {
  return read_at(file_, place, path_);
}

}  // namespace cairn
