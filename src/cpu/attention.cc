#include "cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <variant>

namespace cairn {
namespace {

// Enough queries that reading a page from memory costs little beside the arithmetic.
constexpr std::size_t kBlockQueries = 96;
// With fewer blocks a thread than this, threads would wait for each other.
constexpr std::size_t kBalancedBlocks = 4;
// Room for results, in blocks a thread: the totals, and at least one page for each of them.
constexpr std::size_t kResultBlocks = 2 * kBalancedBlocks;

}  // namespace

std::size_t AttentionRunner::Block::first_query_on(std::size_t page) const {
  const std::size_t start = position(first_row);
  return (std::max(start, page * kPageTokens) - start) * group;
}

void AttentionRunner::Results::reserve(std::size_t count, std::size_t head_size) {
  const std::size_t stride = HeadPage::value_stride(head_size);
  values_.reserve(count * stride * sizeof(float));
  results_.resize(count);
  for (std::size_t index = 0; index < count; ++index) {
    results_[index].values = values_.as<float>() + index * stride;
  }
}

AttentionRunner::AttentionRunner(const Program& program, Workspace& workspace)
    : program_(&program), workspace_(&workspace), turns_(program.ropes.size()) {
  std::size_t widest_head = 0;
  for (const Op& any : program.ops) {
    if (const auto* op = std::get_if<op::Attention>(&any)) {
      most_queries_ = std::max({most_queries_, kBlockQueries, op->heads / op->kv.heads});
      most_kv_heads_ = std::max(most_kv_heads_, op->kv.heads);
      widest_head = std::max(widest_head, op->kv.head_size);
    }
  }
  result_count_ = workspace.threads.size() * kResultBlocks * most_queries_;
  results_.reserve(result_count_, widest_head);
  visits_.reserve(workspace.threads.size(), most_queries_ * sizeof(PageQuery));
}

void AttentionRunner::begin(const Step& step) {
  blocks_.reserve(step.tokens().size() * most_kv_heads_);
  compute_turns(step);
}

// In double, since a float angle at position 100,000 is off by a hundredth of a radian.
void AttentionRunner::compute_turns(const Step& step) {
  for (std::size_t index = 0; index < turns_.size(); ++index) {
    const Rope& rope = program_->ropes[index];
    const std::size_t pairs = rope.frequencies.size();
    turns_[index].reserve(step.tokens().size() * 2 * pairs * sizeof(float));
    auto* turns = turns_[index].as<float>();
    for (const Step::Span& span : step.spans()) {
      for (std::size_t row = 0; row < span.rows; ++row, turns += 2 * pairs) {
        for (std::size_t pair = 0; pair < pairs; ++pair) {
          const double angle =
              static_cast<double>(span.first_position + row) * rope.frequencies[pair];
          turns[pair] = static_cast<float>(std::cos(angle) * rope.magnitude);
          turns[pairs + pair] = static_cast<float>(std::sin(angle) * rope.magnitude);
        }
      }
    }
  }
}

void AttentionRunner::split_into_blocks(const op::Attention& op, const Step& step) {
  const std::size_t group = op.heads / op.kv.heads;
  const std::size_t block_rows = std::max<std::size_t>(1, kBlockQueries / group);
  blocks_.clear();
  for (std::size_t kv_head = 0; kv_head < op.kv.heads; ++kv_head) {
    for (const Step::Span& span : step.spans()) {
      for (std::size_t row = 0; row < span.rows; row += block_rows) {
        blocks_.push_back(
            {&span, span.first_row + row, std::min(block_rows, span.rows - row), kv_head, group});
      }
    }
  }
}

void AttentionRunner::rotate_and_append(const op::Attention& op, const CacheLayout& layout,
                                        const Block& block) const {
  const Workspace& space = *workspace_;
  const RowKernels& rows = space.kernels.rows;
  const Rope& rope = program_->ropes[op.rope];
  const auto rotate = [&](float* head, const std::optional<Norm>& norm, std::size_t row) {
    if (norm) {
      rows.normalize(head, *norm, head);
    }
    rows.rotate(head, rope, turns_[op.rope].as<float>() + row * 2 * rope.frequencies.size());
  };
  for (std::size_t index = 0; index < block.queries(); ++index) {
    float* query = space.row(op.query, block.row(index)) + block.head(index) * op.query_stride();
    rotate(query, op.query_norm, block.row(index));
    rows.scale(query, op.scale, op.kv.head_size, query);
  }
  const std::size_t channel = block.kv_head * op.kv.head_size;
  for (std::size_t row = block.first_row; row < block.first_row + block.rows; ++row) {
    float* key = space.row(op.key, row) + channel;
    rotate(key, op.key_norm, row);
    std::byte* page = block.span->page(block.position(row) / kPageTokens);
    space.kernels.attention.append(key, space.row(op.value, row) + channel,
                                   layout.head(page, op.kv_layer, block.kv_head),
                                   block.position(row) % kPageTokens);
  }
}

void AttentionRunner::visit(const op::Attention& op, const CacheLayout& layout, const Block& block,
                            std::size_t page, PartialAttention* results, std::size_t thread) const {
  auto* visits = visits_.of<PageQuery>(thread);
  std::size_t count = 0;
  for (std::size_t query = block.first_query_on(page); query < block.queries(); ++query) {
    const std::size_t row = block.row(query);
    visits[count++] = {workspace_->row(op.query, row) + block.head(query) * op.query_stride(), 0,
                       std::min(kPageTokens, block.position(row) + 1 - page * kPageTokens),
                       &results[query]};
  }
  workspace_->kernels.attention.attend(
      layout.head(block.span->page(page), op.kv_layer, block.kv_head), {visits, count});
}

void AttentionRunner::merge(const op::Attention& op, const Block& block, std::size_t page,
                            const PartialAttention* results, PartialAttention* totals) const {
  for (std::size_t query = block.first_query_on(page); query < block.queries(); ++query) {
    if (page == 0) {
      totals[query] = {results[query].largest, results[query].weight, totals[query].values};
      std::copy_n(results[query].values, HeadPage::value_stride(op.kv.head_size),
                  totals[query].values);
    } else {
      workspace_->kernels.attention.merge(totals[query], results[query], op.kv.head_size);
    }
  }
}

void AttentionRunner::finish(const op::Attention& op, const Block& block,
                             const PartialAttention* totals) const {
  const Workspace& space = *workspace_;
  const std::size_t size = op.kv.head_size;
  for (std::size_t query = 0; query < block.queries(); ++query) {
    float* output = space.row(op.output, block.row(query)) + block.head(query) * size;
    space.kernels.rows.scale(totals[query].values, 1 / totals[query].weight, size, output);
    if (op.gated) {
      const float* gate =
          space.row(op.query, block.row(query)) + block.head(query) * op.query_stride() + size;
      space.kernels.rows.gate_by_sigmoid(output, gate, size, output);
    }
  }
}

void AttentionRunner::attend_by_block(const op::Attention& op, const CacheLayout& layout) {
  workspace_->threads.for_each(blocks_.size(), [&](std::size_t index, std::size_t thread) {
    const Block& block = blocks_[index];
    PartialAttention* totals = results_.at(2 * thread * most_queries_);
    PartialAttention* results = totals + most_queries_;
    for (std::size_t page = 0; page < block.pages(); ++page) {
      visit(op, layout, block, page, results, thread);
      merge(op, block, page, results, totals);
    }
    finish(op, block, totals);
  });
}

void AttentionRunner::attend_by_page(const op::Attention& op, const CacheLayout& layout,
                                     std::size_t queries) {
  const std::size_t blocks = blocks_.size();
  const std::size_t pages = std::ranges::max(blocks_, {}, &Block::pages).pages();
  // Slot 0 holds the totals, and each later one a page of this wave.
  const std::size_t wave = result_count_ / (blocks * queries) - 1;
  const auto slot = [&](std::size_t index, std::size_t block) {
    return results_.at((index * blocks + block) * queries);
  };
  for (std::size_t first = 0; first < pages; first += wave) {
    const std::size_t end = std::min(first + wave, pages);
    workspace_->threads.for_each((end - first) * blocks, [&](std::size_t task, std::size_t thread) {
      const std::size_t block = task % blocks;
      const std::size_t page = first + task / blocks;
      if (page < blocks_[block].pages()) {
        visit(op, layout, blocks_[block], page, slot(1 + page - first, block), thread);
      }
    });
    workspace_->threads.for_each(blocks, [&](std::size_t block, std::size_t) {
      for (std::size_t page = first; page < std::min(end, blocks_[block].pages()); ++page) {
        merge(op, blocks_[block], page, slot(1 + page - first, block), slot(0, block));
      }
      if (end == pages) {
        finish(op, blocks_[block], slot(0, block));
      }
    });
  }
}

void AttentionRunner::run(const op::Attention& op, const Step& step) {
  ThreadPool& threads = workspace_->threads;
  split_into_blocks(op, step);
  threads.for_each(blocks_.size(), [&](std::size_t index, std::size_t) {
    rotate_and_append(op, step.layout(), blocks_[index]);
  });
  if (threads.size() > 1 && blocks_.size() < kBalancedBlocks * threads.size()) {
    attend_by_page(op, step.layout(), std::ranges::max(blocks_, {}, &Block::queries).queries());
  } else {
    attend_by_block(op, step.layout());
  }
}

}  // namespace cairn
