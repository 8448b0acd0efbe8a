#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "kv/step.h"

namespace cairn::gpu {

// Consecutive rows of one span.
struct Slice {
  const Step::Span* span = nullptr;
  std::size_t first_position = 0;
  std::size_t rows = 0;

  std::size_t end_position() const { return first_position + rows; }
};

struct Row {
  const Step::Span* span = nullptr;
  std::size_t slice = 0;  // Into Part::slices.
  std::size_t position = 0;
};

// Rows that take the recurrent state in one slot to that in another.
struct Piece {
  std::size_t first_row = 0;  // In the part, or in a replay in the draft log.
  std::size_t rows = 0;
  std::size_t from = 0;
  std::optional<std::size_t> to;
  std::size_t depth = 0;  // How many pieces of its sequence must run first.
};

// Pieces of one length that run together.
using Batch = std::vector<Piece>;

// As many consecutive rows of a step as one graph runs.
struct Part {
  std::vector<Slice> slices;
  std::vector<Row> rows;
  std::vector<std::size_t> outputs;  // Into `rows`, as are `drafts`.
  std::vector<std::size_t> drafts;
  // How many of each the step has before it.
  std::size_t first_row = 0;
  std::size_t first_output = 0;
  std::size_t first_draft = 0;
  std::vector<Batch> batches;

  // Numbers the rows as ops do before and after op::KeepOutputs.
  const Row& row(std::size_t index, bool kept) const { return rows[kept ? outputs[index] : index]; }
};

struct SlotRange {
  std::size_t first = 0;
  std::size_t count = 0;

  bool operator==(const SlotRange&) const = default;
};

// The slots of a PageShelf that a graph looks at.
struct ShelfRanges {
  SlotRange codes;
  SlotRange rows;

  std::size_t slots() const { return codes.count + rows.count; }
  bool operator==(const ShelfRanges&) const = default;
};

struct BatchShape {
  std::size_t pieces = 0;
  std::size_t rows = 0;  // Of each.
  bool saves = false;

  bool operator==(const BatchShape&) const = default;
};

// All that a graph depends on: parts of one shape share a graph. A replay has only batches.
struct PartShape {
  std::size_t rows = 0;
  std::size_t outputs = 0;
  std::size_t drafts = 0;
  std::vector<ShelfRanges> shelves;
  std::vector<BatchShape> batches;

  bool operator==(const PartShape&) const = default;
};

}  // namespace cairn::gpu
