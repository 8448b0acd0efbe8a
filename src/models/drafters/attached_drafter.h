#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "models/registry.h"
#include "program/program.h"
#include "weights/model_file.h"

namespace cairn {

// The drafters that read their target's hidden states.
enum class DrafterKind { kMtp, kEagle3, kDflash, kDspark };

// As --spec-type has it.
std::string_view drafter_name(DrafterKind kind);

// Whether a model carries its own draft-mtp head.
bool has_mtp_head(const ModelFile& file);

// What a separate file holds, or nothing for an ordinary model.
std::optional<DrafterKind> sidecar_kind(const ModelFile& file);

// DFlash2 picks among each slot's `candidates` likeliest tokens: after token a, token b gains
// Σ predecessors[a] * features * successors[b].
struct DraftSelector {
  std::size_t candidates = 0;
  const Tensor* predecessors = nullptr;
  const Tensor* successors = nullptr;
};

// DSpark adds to each slot's logits what a side gives for the token before.
struct MarkovHead {
  std::size_t side = 0;
  // Weighs the slot's features and then that side's. May be empty.
  std::vector<float> confidence;
  float confidence_bias = 0;
};

// For drafters that fill in a block of masks in one run.
struct DraftBlock {
  std::size_t size = 0;  // With the anchor, which is the last certain token.
  Token mask = 0;
  bool anchor_drafts = false;  // Each slot guesses the token after it, and not its own.
  std::optional<DraftSelector> selector;
  std::optional<MarkovHead> markov;

  std::size_t most_drafts() const { return anchor_drafts ? size : size - 1; }
};

// How to run a drafter that has become part of a Program. It points into the drafter's file.
struct AttachedDrafter {
  DrafterKind kind = DrafterKind::kMtp;
  std::size_t side = 0;             // Into Program::sides.
  std::vector<Token> vocabulary;    // The token of each logit. Empty: all of the target's.
  bool attends_to_drafts = true;    // If not, a run needs only its newest row.
  std::optional<DraftBlock> block;  // Unset: one run a token.
};

// Makes a drafter part of `target`, which load_program recorded from `file` with `rope`, without
// changing its logits. The drafter is in `sidecar`, or with none in `file`; both must outlive
// `target`. Throws kInvalidArgument for a drafter of another kind or model, and what load_program
// does.
AttachedDrafter attach_drafter(Program& target, const ModelFile& file, const RopeOverrides& rope,
                               DrafterKind kind, const ModelFile* sidecar);

}  // namespace cairn
