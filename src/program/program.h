#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "kv/cache_layout.h"
#include "program/ops.h"

namespace cairn {

// A model as a list of coarse ops, recorded once at load. It knows nothing of pages, masks or
// devices. It points into a ModelFile, which must outlive it.
struct Program {
  std::string architecture;
  std::size_t layers = 0;
  std::size_t width = 0;
  std::size_t vocabulary_size = 0;
  std::size_t trained_context = 0;

  std::vector<Op> ops;
  std::vector<std::size_t> widths;  // Of each Value.
  std::vector<Rope> ropes;
  Value logits;
  std::optional<Value> features;  // Returned with the logits, for the same rows.
  std::optional<Value> streams;   // The residual, in a model where that is several streams.
  StateShape state;
  // The first op of each layer. The ops before are the embedding, and the last layer's run on to
  // the logits.
  std::vector<std::size_t> layer_starts;

  // What drafters run beside it, on the same threads and weights. One that has this program's
  // `state` takes Step::add_side; the ops that keep its layers up to date are among `ops` above.
  std::vector<Program> sides;

  // A drafter may have logits for only a part of the vocabulary.
  std::size_t logit_count() const {
    return widths.empty() ? vocabulary_size : widths[logits.index];
  }
};

}  // namespace cairn
