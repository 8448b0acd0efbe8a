#include "prefix/disk/sections.h"

#include <cerrno>
#include <optional>
#include <utility>

#include "base/error.h"

namespace cairn {
namespace {

std::string_view bytes_of_number(const std::uint64_t& number) {
  return bytes_of(std::span(&number, 1));
}

}  // namespace

FieldDigest& FieldDigest::add(std::string_view field) {
  add(field.size());
  digest_.add(field);
  return *this;
}

FieldDigest& FieldDigest::add(std::uint64_t number) {
  digest_.add(bytes_of_number(number));
  return *this;
}

void SectionWriter::write(std::string_view bytes) {
  digest_.add(bytes);
  file_->write(std::as_bytes(std::span(bytes)));
  written_ += bytes.size();
}

void SectionWriter::number(std::uint64_t value) {
  write(bytes_of_number(value));
}

void SectionWriter::end_section() {
  const std::string checksum =
      std::exchange(digest_, Digest(Digest::Algorithm::kSha256)).finish_as_bytes();
  file_->write(std::as_bytes(std::span(checksum)));
  written_ += checksum.size();
}

SectionReader::SectionReader(const Folder& folder, std::string name)
    : name_(std::move(name)), file_(folder.open_to_read(name_)), size_(file_.size().value_or(0)) {}

void SectionReader::read_unchecked(void* destination, std::size_t bytes) {
  if (bytes > size_ - position_) {
    reject("it ends too early");
  }
  const std::optional<std::size_t> count = file_.read({static_cast<char*>(destination), bytes});
  if (!count) {
    fail_to("read", name_, errno);
  }
  if (*count < bytes) {
    reject("it shrank while it was read");
  }
  position_ += bytes;
}

void SectionReader::read(void* destination, std::size_t bytes) {
  read_unchecked(destination, bytes);
  digest_.add({static_cast<const char*>(destination), bytes});
}

std::string SectionReader::read(std::size_t bytes) {
  std::string text(bytes, '\0');
  read(text.data(), bytes);
  return text;
}

std::uint64_t SectionReader::number() {
  std::uint64_t value = 0;
  read(&value, sizeof value);
  return value;
}

void SectionReader::end_section() {
  std::string stored(kChecksumBytes, '\0');
  read_unchecked(stored.data(), stored.size());
  if (stored != std::exchange(digest_, Digest(Digest::Algorithm::kSha256)).finish_as_bytes()) {
    reject("a checksum does not match");
  }
}

void SectionReader::expect_start(std::string_view magic, std::uint64_t version) {
  if (size_ < magic.size() || read(magic.size()) != magic) {
    fail(ErrorCode::kInvalidArgument, "{:?} is damaged, or Cairn did not save it", name_);
  }
  if (const std::uint64_t found = number(); found != version) {
    fail(ErrorCode::kInvalidArgument,
         "{:?} is damaged or from a newer Cairn: its version is {}, and this one reads {}", name_,
         found, version);
  }
}

void SectionReader::reject(std::string_view reason) const {
  fail(ErrorCode::kInvalidArgument, "{:?} is damaged: {}", name_, reason);
}

}  // namespace cairn
