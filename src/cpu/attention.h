#pragma once

#include <cstddef>
#include <vector>

#include "base/buffer.h"
#include "cpu/cache_writer.h"
#include "cpu/workspace.h"
#include "kv/step.h"
#include "program/program.h"

namespace cairn {

// Runs attention ops. Its scratch memory does not depend on the length of the context.
//
// A task is a block of queries that share a KV head, and walks their pages in order, each record
// before its exact page. When that leaves threads idle, as in decoding, a task is one page of a
// block instead, and the pages' results are merged afterwards in the same order.
class AttentionRunner {
 public:
  AttentionRunner(const Program& program, Workspace& workspace);

  static std::size_t scratch_bytes(const Program& program, std::size_t threads, std::size_t rows);

  // Prepares for every attention op of `step`.
  void begin(const Step& step);
  void run(const op::Attention& op, const Step& step);

 private:
  // Consecutive rows of one sequence, with all the query heads of one KV head.
  struct Block {
    const op::Attention* op;
    const CacheLayout* layout;
    const Step::Span* span;
    std::size_t first_row;
    std::size_t rows;
    std::size_t kv_head;

    std::size_t group() const { return op->heads / op->kv.heads; }
    std::size_t queries() const { return rows * group(); }
    std::size_t first_position() const {
      return span->first_position + first_row - span->first_row;
    }
    std::size_t pages() const { return divide_up(first_position() + rows, kPageTokens); }
    HeadPage head(PageKind kind, std::size_t page) const;
    // The keys of `page` that its last query reads first, for fetching ahead.
    const std::byte* first_read(std::size_t page) const;
  };

  // Fills `results`, one a query; a query that reads nothing of the page gets a weight of 0.
  void visit(const Block& block, PageKind kind, std::size_t page, PartialAttention* results,
             std::size_t thread) const;
  void merge(const Block& block, const PartialAttention* results, PartialAttention* totals) const;
  void finish(const Block& block, const PartialAttention* totals) const;
  void attend_by_block();
  void attend_by_page();

  Workspace* workspace_;
  CacheWriter writer_;
  std::size_t most_queries_ = 0;  // In a block.
  std::size_t most_kv_heads_ = 0;
  std::vector<Block> blocks_;
  std::vector<PartialAttention> results_;
  Buffer result_values_;
  ThreadScratch visits_;
};

}  // namespace cairn
