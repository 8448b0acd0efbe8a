#include "cli/decide/spool.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/error.h"

namespace cairn {

void write_at(int descriptor, std::size_t offset, std::string_view text, const std::string& path) {
  while (!text.empty()) {
    const ssize_t count = pwrite(descriptor, text.data(), text.size(), static_cast<off_t>(offset));
    if (count < 0) {
      fail(ErrorCode::kIo, "cannot write {} ({})", path, std::strerror(errno));
    }
    text.remove_prefix(static_cast<std::size_t>(count));
    offset += static_cast<std::size_t>(count);
  }
}

std::string read_at(int descriptor, Spool::Place place, const std::string& path) {
  std::string text(place.size, '\0');
  for (std::size_t done = 0; done < place.size;) {
    const ssize_t count =
        pread(descriptor, &text[done], place.size - done, static_cast<off_t>(place.offset + done));
    if (count <= 0) {
      fail(ErrorCode::kIo, "cannot read {} ({})", path,
           count < 0 ? std::strerror(errno) : "it has been cut short");
    }
    done += static_cast<std::size_t>(count);
  }
  return text;
}

Spool::Spool() {
  const char* variable = std::getenv("TMPDIR");
  const std::string folder = variable != nullptr && *variable != '\0' ? variable : "/tmp";
  path_ = folder + "/cairn-decide-XXXXXX";
  descriptor_ = mkstemp(path_.data());
  if (descriptor_ < 0) {
    fail(ErrorCode::kIo, "cannot make a temporary file in {} ({}); set TMPDIR to another folder",
         folder, std::strerror(errno));
  }
  unlink(path_.c_str());
}

Spool::~Spool() {
  close(descriptor_);
}

Spool::Place Spool::add(std::string_view text) {
  const Place place{size_, text.size()};
  write_at(descriptor_, size_, text, path_);
  size_ += text.size();
  return place;
}

std::string Spool::read(Place place) const {
  return read_at(descriptor_, place, path_);
}

}  // namespace cairn
