#pragma once

#include <cstddef>
#include <vector>

#include "base/buffer.h"
#include "cpu/workspace.h"
#include "kv/step.h"
#include "program/program.h"

namespace cairn {

// The first half of an attention op. It normalises and rotates the step's queries, keys and
// values, appends the last two to the cache, and seals the pages that they fill.
class CacheWriter {
 public:
  CacheWriter(const Program& program, Workspace& workspace);

  static std::size_t scratch_bytes(const Program& program, std::size_t threads, std::size_t rows);

  // Prepares for every attention op of `step`.
  void begin(const Step& step);
  void run(const op::Attention& op, const CacheLayout& layout);

 private:
  // Rows of one sequence that share words of a tile, so that one thread writes them all.
  struct Run {
    const Step::Span* span;
    std::size_t first_position;
    std::size_t end_position;
  };
  struct FullPage {
    const Step::Span* span;
    std::size_t index;
  };

  void compute_turns(const Step& step);
  void write_row(const float* row, const Tile& tile, std::size_t token) const;
  void append(const op::Attention& op, const CacheLayout& layout, const Run& run,
              std::size_t kv_head) const;
  void seal(const CacheLayout& layout, const Tile& exact, const Tile& record,
            std::size_t thread) const;

  const Program* program_;
  Workspace* workspace_;
  std::vector<Buffer> turns_;  // For each Rope: [row][cosines, sines]
  std::vector<Run> runs_;
  std::vector<FullPage> full_pages_;
  ThreadScratch scratch_;
};

}  // namespace cairn
