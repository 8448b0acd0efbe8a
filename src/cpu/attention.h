#pragma once

#include <cstddef>
#include <vector>

#include "base/buffer.h"
#include "cpu/workspace.h"
#include "kv/step.h"
#include "program/program.h"

namespace cairn {

// Runs attention ops. Its scratch memory does not depend on the length of the context.
//
// A task is a block of queries that share a KV head, and walks their pages in order. When that
// leaves threads idle, as in decoding, a task is one page of a block instead, and the pages'
// results are merged afterwards in the same order.
class AttentionRunner {
 public:
  AttentionRunner(const Program& program, Workspace& workspace);

  // Prepares for every attention op of `step`.
  void begin(const Step& step);
  void run(const op::Attention& op, const Step& step);

 private:
  // Consecutive rows of one sequence, with all the query heads of one KV head.
  struct Block {
    const Step::Span* span;
    std::size_t first_row;
    std::size_t rows;
    std::size_t kv_head;
    std::size_t group;  // Query heads a KV head.

    std::size_t queries() const { return rows * group; }
    std::size_t row(std::size_t query) const { return first_row + query / group; }
    std::size_t head(std::size_t query) const { return kv_head * group + query % group; }
    std::size_t position(std::size_t at) const {
      return span->first_position + at - span->first_row;
    }
    std::size_t pages() const { return position(first_row + rows - 1) / kPageTokens + 1; }
    // Queries before this one come before the page.
    std::size_t first_query_on(std::size_t page) const;
  };

  // Partial results, each with room for the widest head.
  class Results {
   public:
    void reserve(std::size_t count, std::size_t head_size);
    PartialAttention* at(std::size_t index) { return &results_[index]; }

   private:
    std::vector<PartialAttention> results_;
    Buffer values_;
  };

  void compute_turns(const Step& step);
  void split_into_blocks(const op::Attention& op, const Step& step);
  void rotate_and_append(const op::Attention& op, const CacheLayout& layout,
                         const Block& block) const;
  void visit(const op::Attention& op, const CacheLayout& layout, const Block& block,
             std::size_t page, PartialAttention* results, std::size_t thread) const;
  void merge(const op::Attention& op, const Block& block, std::size_t page,
             const PartialAttention* results, PartialAttention* totals) const;
  void finish(const op::Attention& op, const Block& block, const PartialAttention* totals) const;
  void attend_by_block(const op::Attention& op, const CacheLayout& layout);
  void attend_by_page(const op::Attention& op, const CacheLayout& layout, std::size_t queries);

  const Program* program_;
  Workspace* workspace_;
  std::size_t most_queries_ = 0;  // In a block.
  std::size_t most_kv_heads_ = 0;
  std::vector<Buffer> turns_;  // For each Rope: [row][cosines, sines]
  std::vector<Block> blocks_;
  std::size_t result_count_ = 0;
  Results results_;
  ThreadScratch visits_;
};

}  // namespace cairn
