#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/open_file.h"

namespace cairn {

// Texts that are kept on disk rather than in memory, in a nameless file under TMPDIR. Every call
// throws kIo.
class Spool {
 public:
  struct Place {
    std::size_t offset = 0;
    std::size_t size = 0;
  };

  Spool();

  Place add(std::string_view text);
  std::string read(Place place) const;

 private:
  std::string path_;
  OpenFile file_;
  std::size_t size_ = 0;
};

// Both throw kIo naming `path`.
void write_at(const OpenFile& file, std::size_t offset, std::string_view text,
              const std::string& path);
std::string read_at(const OpenFile& file, Spool::Place place, const std::string& path);

}  // namespace cairn
