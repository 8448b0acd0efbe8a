#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "prefix/disk/state_folder.h"

namespace cairn {

// What a StateFolder's files take up, which states need which pages, and which state goes next. It
// covers every key. Its caller holds the folder's lock, so a page that no state names is litter.
// After a call has thrown Error, survey() makes it right again. After std::bad_alloc nothing does.
class Catalogue {
 public:
  std::size_t bytes() const { return bytes_; }
  std::size_t states() const { return states_.size(); }
  bool contains(const std::string& state) const { return states_.contains(state); }

  // Catches up with what others have done, and removes what a crash left behind. It reads only the
  // files that are new to it.
  void survey(const StateFolder& folder);

  // Both count a file from before it is written, so that room can be made for it.
  void count_page(const std::string& name, std::size_t bytes);
  void count_state(const std::string& name, FileFacts facts, std::span<const std::string> pages);

  // Deletes the state, and the pages that only it needs.
  void remove_state(const StateFolder& folder, const std::string& name);
  void remove_page(const StateFolder& folder, const std::string& name);
  // Removes states other than `spared`, the least recently used first, until the files fit in
  // `quota`. Returns their names.
  std::vector<std::string> shrink_to(const StateFolder& folder, std::size_t quota,
                                     const std::string& spared = "");

 private:
  struct Page {
    std::size_t bytes = 0;  // 0 while its file is missing.
    std::size_t users = 0;
  };
  using Pages = std::map<std::string, Page>;
  struct State {
    FileFacts facts;
    std::vector<Pages::iterator> pages;
  };

  void survey_states(const StateFolder& folder);
  void survey_pages(const StateFolder& folder);
  // Returns the pages that it was the last to need.
  std::vector<std::string> forget_state(const std::string& name);
  std::optional<std::string> least_recent(const StateFolder& folder, const std::string& spared);

  Pages pages_;
  std::map<std::string, State> states_;
  std::size_t bytes_ = 0;
};

}  // namespace cairn
