#pragma once

#include <span>

#include "draft/side_drafter.h"

namespace cairn {

// MTP, EAGLE3 and Gemma's assistant: one run a token. The first row pairs the last certain token
// with the target's state before it, and each later row a draft with the features that chose it.
class ChainDrafter final : public SideDrafter {
 public:
  using SideDrafter::SideDrafter;

  void propose(std::span<Proposal> proposals) override;
};

}  // namespace cairn
