#include "fuzz/files/state_shorthand.h"

#include <algorithm>
#include <bitset>
#include <cstdint>

#include "base/arithmetic.h"
#include "prefix/disk/sections.h"

namespace cairn::fuzz {
namespace {

std::string checksum_of(std::string_view section) {
  Digest digest(Digest::Algorithm::kSha256);
  digest.add(section);
  return digest.finish_as_bytes();
}

// Hashing the section at every offset would take seconds.
bool looks_random(std::string_view bytes) {
  std::bitset<256> seen;
  for (const char byte : bytes) {
    seen.set(static_cast<unsigned char>(byte));
  }
  return seen.count() > kChecksumBytes / 2;
}

}  // namespace

std::string to_shorthand(std::string_view file) {
  constexpr std::size_t kShortestRun = 64;
  std::string shorthand;
  for (std::size_t start = 0, at = 0; at < file.size();) {
    const std::string_view next = file.substr(at, kChecksumBytes);
    const std::string_view ahead = file.substr(at, UINT16_MAX);
    const std::size_t run = std::min(ahead.find_first_not_of(ahead.front()), ahead.size());
    if (looks_random(next) && next == checksum_of(file.substr(start, at - start))) {
      shorthand += kSealMark;
      start = at += kChecksumBytes;
    } else if (run >= kShortestRun) {
      // A checksum may start with the run's byte.
      const std::size_t count = run - kChecksumBytes;
      shorthand += kRunMark;
      shorthand += {file[at], static_cast<char>(count), static_cast<char>(count >> 8)};
      at += count;
    } else {
      shorthand += file[at++];
    }
  }
  return shorthand;
}

std::string from_shorthand(std::string_view shorthand) {
  std::string file;
  for (std::size_t start = 0; !shorthand.empty() && file.size() < kMiB;) {
    if (shorthand.starts_with(kSealMark)) {
      file += checksum_of(std::string_view(file).substr(start));
      start = file.size();
      shorthand.remove_prefix(kSealMark.size());
    } else if (shorthand.starts_with(kRunMark) && shorthand.size() >= kRunMark.size() + 3) {
      shorthand.remove_prefix(kRunMark.size());
      const std::size_t low = static_cast<unsigned char>(shorthand[1]);
      const std::size_t high = static_cast<unsigned char>(shorthand[2]);
      file.append(high << 8 | low, shorthand[0]);
      shorthand.remove_prefix(3);
    } else {
      // Both marks start alike.
      const std::string_view plain = shorthand.substr(0, shorthand.find(kRunMark.front(), 1));
      file += plain;
      shorthand.remove_prefix(plain.size());
    }
  }
  return file;
}

}  // namespace cairn::fuzz
