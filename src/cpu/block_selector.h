#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cpu/workspace.h"
#include "kv/step.h"
#include "program/program.h"

namespace cairn {

// Runs op::SelectBlocks. Its scratch memory does not depend on the length of the context.
//
// A task is one row, or with fewer rows than threads a share of one row's pages. Blocks are in a
// total order, so the shares' best blocks merge to the same choice.
class BlockSelector {
 public:
  BlockSelector(const Program& program, Workspace& workspace);

  static std::size_t scratch_bytes(const Program& program, std::size_t threads);

  void run(const op::SelectBlocks& op, const Step& step);

 private:
  class BestBlocks;

  void rotate_and_store(const op::SelectBlocks& op, const Step& step, std::size_t row,
                        std::size_t thread) const;
  // Offers `best` the whole blocks that `row` sees, in one of `shares` equal runs of pages.
  void score(const op::SelectBlocks& op, const Step& step, std::size_t row, std::size_t share,
             std::size_t shares, BestBlocks& best) const;
  void select_by_row(const op::SelectBlocks& op, const Step& step);
  void select_by_share(const op::SelectBlocks& op, const Step& step, std::size_t row);

  const Program* program_;
  Workspace* workspace_;
  ThreadScratch turns_;
  ThreadScratch candidates_;
  std::vector<std::size_t> share_sizes_;
};

// Narrows `visit` to the tokens of `page` that lie in `blocks`, a row of SelectBlocks::output. It
// may be left with none.
void keep_selected(std::span<const float> blocks, std::size_t block_tokens, std::size_t page,
                   PageQuery& visit);

}  // namespace cairn
