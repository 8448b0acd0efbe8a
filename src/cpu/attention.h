#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "cpu/cache_writer.h"
#include "cpu/workspace.h"
#include "kv/step.h"
#include "program/program.h"

namespace cairn {

// Runs attention ops. Its scratch memory does not depend on the length of the context.
//
// A task is a block of queries that share a KV head, and walks the pages that they see, each record
// before its exact page. Neighbouring sequences with a common prefix share blocks, and so read
// those pages once. When that leaves threads idle, as in decoding, a task is one page of a
// block instead, and the pages' results are merged afterwards in the same order.
class AttentionRunner {
 public:
  AttentionRunner(const Program& program, Workspace& workspace);

  static std::size_t scratch_bytes(const Program& program, std::size_t threads, std::size_t rows);

  // Prepares for every attention op of `step`.
  void begin(const Step& step);
  // An op that only reads may come after op::KeepOutputs.
  void run(const op::Attention& op, const Step& step);

 private:
  using Range = std::pair<std::size_t, std::size_t>;  // From the first to the end of the last.

  // Consecutive rows, with all the query heads of one KV head.
  struct Block {
    const op::Attention* op;
    const CacheLayout* layout;
    const PageGroup* group;
    std::span<const SpanRows> spans;  // That hold its rows.
    std::size_t first_row;
    std::size_t rows;
    std::size_t kv_head;
    // The pages that any of its queries reads.
    std::size_t first_page = 0;
    std::size_t pages = 0;

    std::size_t heads() const { return op->heads / op->kv.heads; }
    std::size_t queries() const { return rows * heads(); }
    Range rows_in(const SpanRows& span) const;
    // The positions of the keys that a row sees. There may be none, with the end first.
    Range keys_of(const SpanRows& span, std::size_t row) const;
    // The pages that its rows in `span` read.
    Range pages_of(const SpanRows& span) const;
    // The page as `span` holds it; null if its rows there read none of it.
    std::byte* memory_of(const SpanRows& span, PageKind kind, std::size_t page) const;
    // The keys of `page` that its last query in `span` reads first, for fetching ahead; null if it
    // reads none.
    const std::byte* first_read(const SpanRows& span, std::size_t page) const;
  };

  void list_spans(const Step& step);
  // Fills `results`, one a query; a query that reads nothing of the page gets a weight of 0.
  void visit(const Block& block, PageKind kind, std::size_t page, PartialAttention* results,
             std::size_t thread) const;
  // Appends the queries of the block's rows in `span` that read the page. Returns the new end.
  PageQuery* list_queries(const Block& block, const SpanRows& span, PageKind kind, std::size_t page,
                          PartialAttention* results, PageQuery* visits) const;
  void add_blocks(const op::Attention& op, const CacheLayout& layout, std::size_t kv_head,
                  std::span<const SpanRows> relatives);
  void merge(const Block& block, const PartialAttention* results, PartialAttention* totals) const;
  void finish(const Block& block, const PartialAttention* totals) const;
  void attend_by_block();
  void attend_by_page();

  Workspace* workspace_;
  CacheWriter writer_;
  std::size_t most_queries_ = 0;  // In a block.
  std::size_t most_kv_heads_ = 0;
  std::vector<SpanRows> spans_;  // Those that have rows.
  std::vector<Block> blocks_;
  std::vector<PartialAttention> results_;
  Buffer result_values_;
  ThreadScratch visits_;
};

}  // namespace cairn
