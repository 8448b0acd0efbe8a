#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/digest.h"
#include "base/folder.h"

// State files are runs of sections, each followed by the SHA-256 of its bytes. A number is 8 bytes,
// and a list is its length as a number and then its items.

namespace cairn {

static_assert(std::endian::native == std::endian::little, "state files are little-endian");

inline constexpr std::size_t kChecksumBytes = 32;
inline constexpr std::size_t kNumberBytes = 8;

template <class Item>
std::string_view bytes_of(std::span<const Item> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

// The SHA-256 of a list of fields. Where one ends and the next begins counts too.
class FieldDigest {
 public:
  FieldDigest& add(std::string_view field);
  FieldDigest& add(std::uint64_t number);
  std::string finish() { return digest_.finish_as_bytes(); }

 private:
  Digest digest_{Digest::Algorithm::kSha256};
};

// Writes to a file that must outlive it. Throws kIo.
class SectionWriter {
 public:
  explicit SectionWriter(AtomicFile& file) : file_(&file) {}

  void write(std::string_view bytes);
  void number(std::uint64_t value);
  template <class List>
  void list(const List& items) {
    number(items.size());
    write(bytes_of<typename List::value_type>(items));
  }
  void end_section();

  std::size_t written() const { return written_; }

 private:
  AtomicFile* file_;
  Digest digest_{Digest::Algorithm::kSha256};
  std::size_t written_ = 0;
};

// What it returns can be trusted only once end_section() has passed. Throws kInvalidArgument for a
// damaged file, and what Folder does.
class SectionReader {
 public:
  SectionReader(const Folder& folder, std::string name);

  void read(void* destination, std::size_t bytes);
  std::string read(std::size_t bytes);
  std::uint64_t number();
  template <class List>
  List list(std::size_t most_items) {
    const std::size_t count = number();
    if (count > most_items || count > (size_ - position_) / sizeof(typename List::value_type)) {
      reject("a list is longer than it can be");
    }
    List items;
    items.resize(count);
    read(items.data(), std::span(items).size_bytes());
    return items;
  }
  void end_section();
  // Checks the magic bytes and the version number that start a file.
  void expect_start(std::string_view magic, std::uint64_t version);

  std::size_t size() const { return size_; }
  std::size_t position() const { return position_; }
  [[noreturn]] void reject(std::string_view reason) const;

 private:
  void read_unchecked(void* destination, std::size_t bytes);

  std::string name_;
  OpenFile file_;
  std::size_t size_;
  std::size_t position_ = 0;
  Digest digest_{Digest::Algorithm::kSha256};
};

}  // namespace cairn
