#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "draft/side_drafter.h"

namespace cairn {

// DFlash and DSpark: one run over the last certain token and some masks gives every slot's logits.
// Tokens are then picked from left to right, since some drafters weigh in the token before.
class BlockDrafter final : public SideDrafter {
 public:
  using SideDrafter::SideDrafter;

  void propose(std::span<Proposal> proposals) override;

 private:
  // A proposal that is still growing.
  struct Walk {
    Proposal* proposal = nullptr;
    std::size_t output = 0;  // Of its next slot.
    std::size_t end = 0;
    Token previous = 0;
  };
  using Choices = std::vector<std::optional<Token>>;

  const DraftBlock& block() const { return *attached().block; }
  std::optional<Token> choose(std::span<const float> logits, double least) const;
  std::optional<Token> choose_by_selector(const Walk& walk, const StepLogits& slots) const;
  Choices choose_by_markov_head(std::span<const Walk> walks, const StepLogits& slots);
  Choices choose_next(std::span<const Walk> walks, const StepLogits& slots);

  std::vector<float> biased_logits_;
};

}  // namespace cairn
