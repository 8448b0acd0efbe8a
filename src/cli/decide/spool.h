#pragma once

#include <cstddef>
#include <string>
#include <string_view>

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
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  Place add(std::string_view text);
  std::string read(Place place) const;

 private:
  std::string path_;
  int descriptor_ = -1;
  std::size_t size_ = 0;
};

// Both go on after a partial transfer, and throw kIo naming `path`.
void write_at(int descriptor, std::size_t offset, std::string_view text, const std::string& path);
std::string read_at(int descriptor, Spool::Place place, const std::string& path);

}  // namespace cairn
