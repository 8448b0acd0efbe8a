#include "prefix/disk/state_folder.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "prefix/disk/state_names.h"

namespace cairn {
namespace {

// Another version gets another folder, so that two releases can run side by side.
constexpr const char* kRootName = "states-v1";
constexpr std::uint64_t kVersion = 1;
constexpr const char* kLockName = "lock";
constexpr std::string_view kPageMagic = "CAIRNPAG";
constexpr std::string_view kStateMagic = "CAIRNSTA";
constexpr std::size_t kStartBytes = kPageMagic.size() + kNumberBytes;
constexpr std::size_t kMostPages = std::size_t{1} << 20;

std::string read_page_list(SectionReader& reader) {
  reader.expect_start(kStateMagic, kVersion);
  auto identities = reader.list<std::string>(kMostPages * kChecksumBytes);
  reader.end_section();
  return identities;
}

}  // namespace

std::size_t StateRecord::file_bytes() const {
  std::size_t bytes = kStartBytes + 3 * (kNumberBytes + kChecksumBytes) + key.size() + salt.size() +
                      state.tokens().size_bytes() + stored_recurrent_bytes(layout);
  for (const HeldPage& page : held_pages(state)) {
    bytes += page.is_full() ? kChecksumBytes : page.memory->size();
  }
  return bytes;
}

StateFolder::StateFolder(const std::filesystem::path& cache_folder)
    : root_(Folder::created(cache_folder).private_child(kRootName)),
      pages_(root_.private_child("pages")),
      states_(root_.private_child("states")) {}

std::size_t StateFolder::page_file_bytes(const HeldPage& page) {
  return kStartBytes + 2 * kChecksumBytes + page.memory->size();
}

void StateFolder::write_page(const std::string& identity, const CacheLayout& layout,
                             const HeldPage& page) const {
  AtomicFile file = pages_.replace(page_file_name(identity));
  SectionWriter writer(file);
  writer.write(kPageMagic);
  writer.number(kVersion);
  writer.write(identity);
  writer.write(clean_copy(layout, page));
  writer.end_section();
  file.commit_unflushed();
}

void StateFolder::read_page(const std::string& identity, const HeldPage& page) const {
  SectionReader reader(pages_, page_file_name(identity));
  reader.expect_start(kPageMagic, kVersion);
  if (reader.read(kChecksumBytes) != identity) {
    reader.reject("it holds another page");
  }
  reader.read(page.memory->data(), page.memory->size());
  reader.end_section();
}

void StateFolder::write_state(const std::string& name, std::span<const std::string> pages,
                              const StateRecord& record) const {
  std::string identities;
  for (const std::string& identity : pages) {
    identities += identity;
  }
  AtomicFile file = states_.replace(name);
  SectionWriter writer(file);
  writer.write(kStateMagic);
  writer.number(kVersion);
  writer.list(identities);
  writer.end_section();

  writer.write(record.key);
  writer.list(record.salt);
  writer.list(record.state.tokens());
  writer.end_section();

  for (const HeldPage& page : held_pages(record.state)) {
    if (!page.is_full()) {
      writer.write(clean_copy(record.layout, page));
    }
  }
  write_recurrent(writer, record.layout, record.state);
  writer.end_section();
  file.commit_unflushed();
}

void StateFolder::read_state(const std::string& name, const StateRecord& record) const {
  SectionReader reader(states_, name);
  read_page_list(reader);

  const std::string key = reader.read(kChecksumBytes);
  const auto salt = reader.list<std::string>(record.salt.size());
  const auto tokens = reader.list<std::vector<Token>>(record.state.length());
  reader.end_section();
  if (key != record.key || salt != record.salt ||
      !std::ranges::equal(tokens, record.state.tokens())) {
    reader.reject("it holds another state");
  }

  for (const HeldPage& page : held_pages(record.state)) {
    if (!page.is_full()) {
      reader.read(page.memory->data(), page.memory->size());
    }
  }
  read_recurrent(reader, record.layout, record.state);
  reader.end_section();
}

std::vector<std::string> StateFolder::pages_of(const std::string& name) const {
  SectionReader reader(states_, name);
  const std::string identities = read_page_list(reader);
  std::vector<std::string> names;
  for (std::size_t start = 0; start < identities.size(); start += kChecksumBytes) {
    names.push_back(page_file_name(std::string_view(identities).substr(start, kChecksumBytes)));
  }
  return names;
}

StateFolder::Lock::Lock(const StateFolder& folder, const std::function<void()>& while_held)
    : path_(folder.root_.path() / kLockName), file_(folder.root_.open_to_update(kLockName)) {
  using enum OpenFile::Attempt;
  for (auto attempt = file_.try_lock(); attempt != kLocked; attempt = file_.try_lock()) {
    if (attempt == kFailed) {
      fail_to("lock", path_, errno);
    }
    while_held();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void StateFolder::Lock::set_stamp(std::string_view stamp) const {
  if (!file_.write_at(0, stamp)) {
    fail_to("write", path_, errno);
  }
}

std::string StateFolder::stamp(const std::filesystem::path& cache_folder) {
  const OpenFile file(cache_folder / kRootName / kLockName,
                      {.follows_link = false, .waits = false});
  std::string stamp(kStampBytes, '\0');
  stamp.resize(file.read_at(0, stamp).value_or(0));
  return stamp;
}

}  // namespace cairn
