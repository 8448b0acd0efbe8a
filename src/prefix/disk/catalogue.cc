#include "prefix/disk/catalogue.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "prefix/disk/state_names.h"

namespace cairn {
namespace {

// Also removes unfinished files, whose writer would hold the lock if it lived.
std::set<std::string> list_ours(const Folder& folder, bool (*is_ours)(std::string_view)) {
  std::set<std::string> ours;
  for (std::string& name : folder.names()) {
    if (is_ours(name)) {
      ours.insert(std::move(name));
    } else if (AtomicFile::is_staging_name(name)) {
      folder.remove(name);
    }
  }
  return ours;
}

}  // namespace

void Catalogue::survey(const StateFolder& folder) {
  survey_states(folder);
  survey_pages(folder);
}

void Catalogue::survey_states(const StateFolder& folder) {
  const std::set<std::string> present = list_ours(folder.states(), is_state_file_name);
  for (auto next = states_.begin(); next != states_.end();) {
    if (const std::string name = (next++)->first; !present.contains(name)) {
      forget_state(name);
    }
  }
  for (const std::string& name : present) {
    if (contains(name)) {
      continue;
    }
    try {
      count_state(name, folder.states().facts(name).value_or(FileFacts()), folder.pages_of(name));
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kOutOfMemory) {
        throw;
      }
      spdlog::warn("the disk cache drops a state: {}", error.what());
      folder.states().remove(name);
    }
  }
}

void Catalogue::survey_pages(const StateFolder& folder) {
  const std::set<std::string> present = list_ours(folder.pages(), is_page_file_name);
  for (const std::string& name : present) {
    const auto page = pages_.find(name);
    if (page == pages_.end() || page->second.users == 0) {
      remove_page(folder, name);
    } else if (page->second.bytes == 0) {
      count_page(name, folder.pages().facts(name).value_or(FileFacts()).bytes);
    }
  }
  for (auto& [name, page] : pages_) {
    if (!present.contains(name)) {
      bytes_ -= std::exchange(page.bytes, 0);
    }
  }
  std::erase_if(pages_, [](const auto& page) { return page.second.users == 0; });
}

void Catalogue::count_page(const std::string& name, std::size_t bytes) {
  bytes_ += bytes - std::exchange(pages_[name].bytes, bytes);
}

void Catalogue::count_state(const std::string& name, FileFacts facts,
                            std::span<const std::string> pages) {
  State state{facts, {}};
  state.pages.reserve(pages.size());
  for (const std::string& page : pages) {
    ++state.pages.emplace_back(pages_.try_emplace(page).first)->second.users;
  }
  forget_state(name);
  states_.emplace(name, std::move(state));
  bytes_ += facts.bytes;
}

std::vector<std::string> Catalogue::forget_state(const std::string& name) {
  std::vector<std::string> unused;
  if (const auto state = states_.extract(name)) {
    bytes_ -= state.mapped().facts.bytes;
    for (const Pages::iterator& page : state.mapped().pages) {
      if (--page->second.users == 0) {
        unused.push_back(page->first);
      }
    }
  }
  return unused;
}

void Catalogue::remove_state(const StateFolder& folder, const std::string& name) {
  folder.states().remove(name);
  for (const std::string& page : forget_state(name)) {
    remove_page(folder, page);
  }
}

void Catalogue::remove_page(const StateFolder& folder, const std::string& name) {
  folder.pages().remove(name);
  count_page(name, 0);
  if (pages_[name].users == 0) {
    pages_.erase(name);
  }
}

std::optional<std::string> Catalogue::least_recent(const StateFolder& folder,
                                                   const std::string& spared) {
  while (true) {
    const auto oldest = std::ranges::min_element(states_, {}, [&](const auto& state) {
      return std::pair(state.first == spared, state.second.facts.modified);
    });
    if (oldest == states_.end() || oldest->first == spared) {
      return std::nullopt;
    }
    // A use, by any process, changes only the file's time.
    const auto now = folder.states().facts(oldest->first);
    if (!now || now->modified == oldest->second.facts.modified) {
      return oldest->first;
    }
    oldest->second.facts.modified = now->modified;
  }
}

std::vector<std::string> Catalogue::shrink_to(const StateFolder& folder, std::size_t quota,
                                              const std::string& spared) {
  std::vector<std::string> removed;
  while (bytes_ > quota) {
    const auto victim = least_recent(folder, spared);
    if (!victim) {
      break;
    }
    remove_state(folder, *victim);
    removed.push_back(*victim);
  }
  return removed;
}

}  // namespace cairn
