#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "cpu/workspace.h"
#include "kv/step.h"
#include "program/program.h"

namespace cairn {

// The rows of one span that an op works on: all, or after op::KeepOutputs only its outputs.
struct SpanRows {
  const Step::Span* span;
  std::size_t first_row;  // In the workspace.
  std::size_t rows;
  std::size_t first_position;

  // Where `row` stands for the op's rope, window and tail.
  std::size_t position(const op::Attention& op, std::size_t row) const {
    return op.reach == op::Attention::Reach::kPast ? span->first_position
                                                   : first_position + row - first_row;
  }
};

// The first half of an attention op. It normalises and rotates the step's queries, keys and
// values, appends the last two to the cache, and seals the pages that they fill.
class CacheWriter {
 public:
  CacheWriter(const Program& program, Workspace& workspace);

  static std::size_t scratch_bytes(const Program& program, std::size_t threads, std::size_t rows);

  // Prepares for every attention op of `step`.
  void begin(const Step& step);
  void run(const op::Attention& op, const CacheLayout& layout, std::span<const SpanRows> spans);

 private:
  // Rows of one sequence that share words of a tile, so that one thread writes them all.
  struct Run {
    const SpanRows* owner;
    std::size_t first_row;
    std::size_t end_row;
  };
  struct FullPage {
    const Step::Span* span;
    std::size_t index;
  };

  void compute_turns(const Step& step);
  void list_runs(const op::Attention& op, const PageGroup& group, std::span<const SpanRows> spans);
  // Normalises a query or a key, and applies the rope and the keys' Hadamard transform.
  void rotate(const op::Attention& op, const CacheLayout& layout, const SpanRows& owner,
              std::size_t row, float* head, const std::optional<Norm>& norm) const;
  void prepare_queries(const op::Attention& op, const CacheLayout& layout, const Run& run,
                       std::size_t kv_head) const;
  void append(const op::Attention& op, const CacheLayout& layout, const Run& run,
              std::size_t kv_head, std::size_t thread) const;

  const Program* program_;
  Workspace* workspace_;
  std::vector<Buffer> turns_;  // For each Rope: [row][cosines, sines]
  std::vector<Run> runs_;
  std::vector<FullPage> full_pages_;
  ThreadScratch scratch_;
};

}  // namespace cairn
