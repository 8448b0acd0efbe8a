#include "cli/replay_prefixes.h"

#include <algorithm>

namespace cairn {

std::size_t SeenPrompts::add(const std::string& salt, std::span<const Token> prompt) {
  std::span<const Token> rest = prompt;
  // An index past the last branch stands for the one that `rest` is about to become.
  std::size_t index = roots_.try_emplace(salt, branches_.size()).first->second;
  while (index < branches_.size()) {
    Branch& branch = branches_[index];
    const auto shared =
        static_cast<std::size_t>(std::ranges::mismatch(rest, branch.tokens).in1 - rest.begin());
    rest = rest.subspan(shared);
    if (rest.empty()) {
      return prompt.size();
    }
    index = branch.forks.try_emplace({shared, rest.front()}, branches_.size()).first->second;
  }
  branches_.push_back({{rest.begin(), rest.end()}});
  return prompt.size() - rest.size();
}

}  // namespace cairn
