#include "cpu/block_selector.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <variant>

#include "cpu/turns.h"

namespace cairn {
namespace {

constexpr std::size_t kIndexHeadsAtOnce = 4;

struct Candidate {
  float score;
  std::uint32_t block;
};

bool is_better(const Candidate& left, const Candidate& right) {
  return left.score != right.score ? left.score > right.score : left.block < right.block;
}

// For each thread.
struct SelectionBytes {
  explicit SelectionBytes(const Program& program) {
    for (const Op& any : program.ops) {
      if (const auto* op = std::get_if<op::SelectBlocks>(&any)) {
        turns = std::max(turns, op->shape.head_size * sizeof(float));
        candidates = std::max(candidates, op->count * sizeof(Candidate));
      }
    }
  }

  std::size_t turns = 0;
  std::size_t candidates = 0;
};

std::size_t whole_blocks(const op::SelectBlocks& op, const Step& step, std::size_t row) {
  return (step.span_at(row).position(row) + 1) / op.shape.block_tokens;
}

Tile index_page(const op::SelectBlocks& op, const Step& step, std::size_t row, std::size_t page) {
  const CacheLayout& layout = step.layout();
  return layout.index_keys(step.span_at(row).page(layout.index_kind(op.index_layer), page),
                           op.index_layer);
}

}  // namespace

// The best of the candidates that it is offered, as a heap with the worst on top.
class BlockSelector::BestBlocks {
 public:
  BestBlocks(Candidate* memory, std::size_t count, std::size_t size = 0)
      : memory_(memory), count_(count), size_(size) {}

  std::span<Candidate> held() const { return {memory_, size_}; }

  void offer(const Candidate& candidate) {
    if (size_ < count_) {
      ++size_;
    } else if (is_better(candidate, *memory_)) {
      std::ranges::pop_heap(held(), is_better);
    } else {
      return;
    }
    held().back() = candidate;
    std::ranges::push_heap(held(), is_better);
  }

  void write(std::size_t open_block, float* output) const {
    float* end = std::ranges::transform(held(), output, [](const Candidate& candidate) {
                   return static_cast<float>(candidate.block);
                 }).out;
    std::sort(output, end);
    *end++ = static_cast<float>(open_block);
    std::fill(end, output + count_ + 1, INFINITY);
  }

 private:
  Candidate* memory_;
  std::size_t count_;
  std::size_t size_;
};

BlockSelector::BlockSelector(const Program& program, Workspace& workspace)
    : program_(&program), workspace_(&workspace), share_sizes_(workspace.threads.size()) {
  const SelectionBytes bytes(program);
  turns_.reserve(workspace.threads.size(), bytes.turns);
  candidates_.reserve(workspace.threads.size(), bytes.candidates);
}

std::size_t BlockSelector::scratch_bytes(const Program& program, std::size_t threads) {
  const SelectionBytes bytes(program);
  return ThreadScratch::bytes_for(threads, bytes.turns) +
         ThreadScratch::bytes_for(threads, bytes.candidates);
}

void BlockSelector::rotate_and_store(const op::SelectBlocks& op, const Step& step, std::size_t row,
                                     std::size_t thread) const {
  const Kernels& kernels = workspace_->kernels;
  const Rope& rope = program_->ropes[op.rope];
  const std::size_t position = step.span_at(row).position(row);
  const std::size_t block_tokens = op.shape.block_tokens;
  auto* turns = turns_.of<float>(thread);
  write_turns(rope, position, turns);
  for (std::size_t head = 0; head < op.heads; ++head) {
    kernels.rows.rotate(workspace_->row(op.query, row) + head * op.shape.head_size, rope, turns);
  }
  if ((position + 1) % block_tokens == 0) {
    float* key = workspace_->row(op.key, row);
    write_turns(rope, position + 1 - block_tokens, turns);
    kernels.rows.rotate(key, rope, turns);
    kernels.attention.write_floats(key, index_page(op, step, row, position / kPageTokens),
                                   position % kPageTokens / block_tokens);
  }
}

void BlockSelector::score(const op::SelectBlocks& op, const Step& step, std::size_t row,
                          std::size_t share, std::size_t shares, BestBlocks& best) const {
  const std::size_t blocks = whole_blocks(op, step, row);
  const std::size_t page_blocks = kPageTokens / op.shape.block_tokens;
  const std::size_t pages = divide_up(blocks, page_blocks);
  const std::size_t first_page = pages * share / shares;
  const float* queries = workspace_->row(op.query, row);
  // The newest first: they tend to score best, which spares the heap.
  for (std::size_t page = pages * (share + 1) / shares; page-- > first_page;) {
    const std::size_t count = std::min(page_blocks, blocks - page * page_blocks);
    const Tile keys = index_page(op, step, row, page);
    const std::byte* next =
        page > first_page ? index_page(op, step, row, page - 1).data : keys.data;
    std::array<float, kPageTokens> sums = {};
    // While all fit, their scores do not matter.
    for (std::size_t first = 0; first < op.heads && blocks > op.count; first += kIndexHeadsAtOnce) {
      const std::size_t heads = std::min(kIndexHeadsAtOnce, op.heads - first);
      std::array<std::array<float, kPageTokens>, kIndexHeadsAtOnce> dots;
      std::array<TileProduct, kIndexHeadsAtOnce> products;
      for (std::size_t head = 0; head < heads; ++head) {
        products[head] = {queries + (first + head) * keys.head_size, dots[head].data(), 0, count};
      }
      workspace_->kernels.attention.multiply_floats(keys, std::span(products).first(heads),
                                                    next - keys.data);
      for (std::size_t head = 0; head < heads; ++head) {
        for (std::size_t block = 0; block < count; ++block) {
          // In this order, NaN becomes 0.
          sums[block] += std::max(0.0F, dots[head][block]);
        }
      }
    }
    for (std::size_t block = count; block-- > 0;) {
      best.offer({sums[block], static_cast<std::uint32_t>(page * page_blocks + block)});
    }
  }
}

void BlockSelector::select_by_row(const op::SelectBlocks& op, const Step& step) {
  workspace_->threads.for_each(workspace_->rows, [&](std::size_t row, std::size_t thread) {
    BestBlocks best(candidates_.of<Candidate>(thread), op.count);
    score(op, step, row, 0, 1, best);
    best.write(whole_blocks(op, step, row), workspace_->row(op.output, row));
  });
}

void BlockSelector::select_by_share(const op::SelectBlocks& op, const Step& step, std::size_t row) {
  const std::size_t shares = share_sizes_.size();
  workspace_->threads.for_each(shares, [&](std::size_t share, std::size_t /*thread*/) {
    BestBlocks best(candidates_.of<Candidate>(share), op.count);
    score(op, step, row, share, shares, best);
    share_sizes_[share] = best.held().size();
  });
  BestBlocks best(candidates_.of<Candidate>(0), op.count, share_sizes_.front());
  for (std::size_t share = 1; share < shares; ++share) {
    for (const Candidate& each : std::span(candidates_.of<Candidate>(share), share_sizes_[share])) {
      best.offer(each);
    }
  }
  best.write(whole_blocks(op, step, row), workspace_->row(op.output, row));
}

void BlockSelector::run(const op::SelectBlocks& op, const Step& step) {
  workspace_->for_each_row(
      [&](std::size_t row, std::size_t thread) { rotate_and_store(op, step, row, thread); });
  if (op.heads == 0) {
    return;
  }
  if (workspace_->rows >= workspace_->threads.size()) {
    select_by_row(op, step);
    return;
  }
  for (std::size_t row = 0; row < workspace_->rows; ++row) {
    select_by_share(op, step, row);
  }
}

void keep_selected(std::span<const float> blocks, std::size_t block_tokens, std::size_t page,
                   PageQuery& visit) {
  const std::size_t start = page * kPageTokens;
  const std::size_t first_block = (start + visit.begin) / block_tokens;
  const std::size_t end_block = divide_up(start + visit.end, block_tokens);
  const auto first = std::ranges::lower_bound(blocks, static_cast<float>(first_block));
  const auto end = std::lower_bound(first, blocks.end(), static_cast<float>(end_block));
  if (visit.begin >= visit.end || first == end) {
    visit.end = visit.begin;
    return;
  }
  const auto first_token = [&](float block) {
    return static_cast<std::size_t>(block) * block_tokens - start;
  };
  visit.begin = std::max(visit.begin, first_token(*first));
  visit.end = std::min(visit.end, first_token(*(end - 1)) + block_tokens);
  for (auto block = first + 1; block != end; ++block) {
    for (std::size_t token = first_token(*(block - 1)) + block_tokens; token < first_token(*block);
         ++token) {
      visit.skipped.set(token);
    }
  }
}

}  // namespace cairn
