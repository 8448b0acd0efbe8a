#pragma once

#include <memory>
#include <string>
#include <vector>

#include "draft/drafter.h"

namespace cairn {

using Tokens = std::vector<Token>;

// Stands for one request. It must end before the drafter.
struct Asker {
  std::string salt = {};
  bool shares = true;
  std::size_t prompt_tokens = 0;
  std::unique_ptr<DraftMemory> memory = {};

  DraftSubject subject(const Tokens& tokens) {
    prompt_tokens = prompt_tokens > 0 ? prompt_tokens : tokens.size();
    return {tokens, nullptr, prompt_tokens, salt, shares, &memory};
  }

  Tokens ask(Drafter& drafter, const Tokens& tokens, std::size_t most) {
    Proposal proposal{subject(tokens), most, {}};
    drafter.propose({&proposal, 1});
    return proposal.tokens;
  }

  void leave(Drafter& drafter, const Tokens& tokens) {
    drafter.leave(subject(tokens));
    memory.reset();
  }
};

}  // namespace cairn
