#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "kv/sequence_state.h"

namespace cairn {

// What one drafter remembers of one request.
class DraftMemory {
 public:
  virtual ~DraftMemory() = default;
};

// One request as a drafter sees it. From one call to the next, `tokens` only grows.
struct DraftSubject {
  std::span<const Token> tokens;
  const SequenceState* state = nullptr;  // The target's, which has read all but the last token.
  std::size_t prompt_tokens = 0;
  // What a drafter learns may serve only requests of the same salt, and only if it `shares`.
  std::string_view salt;
  bool shares = true;
  // Null at first. It is dropped when the request ends or is parked, before the drafter.
  std::unique_ptr<DraftMemory>* memory = nullptr;
};

struct Proposal {
  DraftSubject subject;
  std::size_t most = 0;  // At least 1.
  std::vector<Token> tokens;
  bool catches_up = false;  // The drafter had to read earlier tokens first, which took time.
};

// Guesses a sequence's next tokens. The target checks them all, so a wrong guess costs only time.
// Only the engine's thread calls it, and it may skip any number of steps.
class Drafter {
 public:
  Drafter() = default;
  Drafter(const Drafter&) = delete;
  Drafter& operator=(const Drafter&) = delete;
  virtual ~Drafter() = default;

  // As --spec-type has it.
  virtual std::string_view name() const = 0;
  virtual std::size_t most_tokens() const = 0;
  // Whether proposing costs next to nothing beside a step, as it does without a model.
  virtual bool is_free() const = 0;

  // Fills each proposal's tokens with up to `most`, or none. If it throws, the step has no drafts.
  virtual void propose(std::span<Proposal> proposals) = 0;
  // The request has ended or is parked. It may never have been proposed for, and its state may
  // lack more than the last token.
  virtual void leave(const DraftSubject& /*subject*/) {}
};

}  // namespace cairn
