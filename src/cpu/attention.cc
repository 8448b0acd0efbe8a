#include "cpu/attention.h"

#include <algorithm>
#include <variant>

namespace cairn {
namespace {

// Enough queries that reading a page from memory costs little beside the arithmetic.
constexpr std::size_t kBlockQueries = 2 * kMostTileProducts;
// With fewer blocks a thread than this, threads would wait for each other.
constexpr std::size_t kBalancedBlocks = 4;
// Room for results, in blocks a thread: the totals, and both kinds of at least one page.
constexpr std::size_t kResultBlocks = 3 * kBalancedBlocks;

// The largest of each size among a program's attention ops.
struct Extents {
  explicit Extents(const Program& program) {
    for (const Op& any : program.ops) {
      if (const auto* op = std::get_if<op::Attention>(&any)) {
        queries = std::max({queries, kBlockQueries, op->heads / op->kv.heads});
        kv_heads = std::max(kv_heads, op->kv.heads);
        stride = std::max(stride, padded_head_size(op->kv.head_size));
      }
    }
  }

  std::size_t results(std::size_t threads) const { return threads * kResultBlocks * queries; }
  std::size_t value_bytes(std::size_t threads) const {
    return results(threads) * stride * sizeof(float);
  }
  std::size_t visit_bytes() const { return queries * sizeof(PageQuery); }

  std::size_t queries = 0;  // In a block.
  std::size_t kv_heads = 0;
  std::size_t stride = 0;  // Between the values of two results.
};

void clear(PartialAttention* results, std::size_t count) {
  for (PartialAttention& result : std::span(results, count)) {
    result.weight = 0;
  }
}

}  // namespace

std::pair<std::size_t, std::size_t> AttentionRunner::Block::positions(
    const Step::Span& span) const {
  const std::size_t begin = std::max(first_row, span.first_row) - span.first_row;
  const std::size_t end = std::min(first_row + rows - span.first_row, span.rows);
  return {span.first_position + begin, span.first_position + end};
}

const std::byte* AttentionRunner::Block::first_read(const Step::Span& span,
                                                    std::size_t page) const {
  const std::size_t end = positions(span).second;
  if (page * kPageTokens >= end) {
    return nullptr;
  }
  const PageKind kind =
      layout->first_exact(page, end - 1) > 0 ? PageKind::kRecord : PageKind::kExact;
  return layout->head(kind, span.page(kind, page), op->kv_layer, kv_head).keys.data;
}

AttentionRunner::AttentionRunner(const Program& program, Workspace& workspace)
    : workspace_(&workspace), writer_(program, workspace) {
  const Extents most(program);
  const std::size_t threads = workspace.threads.size();
  most_queries_ = most.queries;
  most_kv_heads_ = most.kv_heads;
  results_.resize(most.results(threads));
  result_values_.reserve(most.value_bytes(threads));
  for (std::size_t index = 0; index < results_.size(); ++index) {
    results_[index].values = result_values_.as<float>() + index * most.stride;
  }
  visits_.reserve(threads, most.visit_bytes());
}

std::size_t AttentionRunner::scratch_bytes(const Program& program, std::size_t threads,
                                           std::size_t rows) {
  const Extents most(program);
  return most.results(threads) * sizeof(PartialAttention) +
         mapped_bytes(most.value_bytes(threads)) +
         ThreadScratch::bytes_for(threads, most.visit_bytes()) +
         rows * most.kv_heads * sizeof(Block) + CacheWriter::scratch_bytes(program, threads, rows);
}

void AttentionRunner::begin(const Step& step) {
  blocks_.reserve(step.tokens().size() * most_kv_heads_);
  writer_.begin(step);
}

PageQuery* AttentionRunner::list_queries(const Block& block, const Step::Span& span, PageKind kind,
                                         std::size_t page, PartialAttention* results,
                                         PageQuery* visits) const {
  const op::Attention& op = *block.op;
  const std::size_t group = block.group();
  const std::size_t start = page * kPageTokens;
  const auto [first_position, end_position] = block.positions(span);
  for (std::size_t position = first_position; position < end_position; ++position) {
    const std::size_t row = span.first_row + position - span.first_position;
    const std::size_t seen = std::clamp(position + 1, start, start + kPageTokens) - start;
    const std::size_t first_exact = std::min(seen, block.layout->first_exact(page, position));
    const std::size_t begin = kind == PageKind::kExact ? first_exact : 0;
    const std::size_t end = kind == PageKind::kExact ? seen : first_exact;
    const float* queries = workspace_->row(op.query, row);
    for (std::size_t index = 0; index < group && begin < end; ++index) {
      *visits++ = {queries + (block.kv_head * group + index) * op.query_stride(), begin, end,
                   &results[(row - block.first_row) * group + index]};
    }
  }
  return visits;
}

void AttentionRunner::visit(const Block& block, PageKind kind, std::size_t page,
                            PartialAttention* results, std::size_t thread) const {
  clear(results, block.queries());
  const auto memory_of = [&](const Step::Span& span) {
    return page * kPageTokens < block.positions(span).second ? span.page(kind, page) : nullptr;
  };
  auto* const visits = visits_.of<PageQuery>(thread);
  for (auto span = block.spans.begin(); span != block.spans.end();) {
    std::byte* const memory = memory_of(*span);
    if (memory == nullptr) {
      ++span;
      continue;
    }
    const std::byte* next = block.first_read(*span, page + 1);
    PageQuery* end = visits;
    for (; span != block.spans.end() && memory_of(*span) == memory; ++span) {
      end = list_queries(block, *span, kind, page, results, end);
    }
    const HeadPage head = block.layout->head(kind, memory, block.op->kv_layer, block.kv_head);
    workspace_->kernels.attention.attend(head, {visits, end},
                                         next != nullptr ? next : head.keys.data);
  }
}

void AttentionRunner::merge(const Block& block, const PartialAttention* results,
                            PartialAttention* totals) const {
  const std::size_t size = block.op->kv.head_size;
  for (const PartialAttention& result : std::span(results, block.queries())) {
    PartialAttention& total = *totals++;
    if (result.weight == 0) {
      continue;
    }
    if (total.weight == 0) {
      total = {result.largest, result.weight, total.values};
      std::copy_n(result.values, padded_head_size(size), total.values);
    } else {
      workspace_->kernels.attention.merge(total, result, size);
    }
  }
}

void AttentionRunner::finish(const Block& block, const PartialAttention* totals) const {
  const Workspace& space = *workspace_;
  const op::Attention& op = *block.op;
  const std::size_t size = op.kv.head_size;
  for (std::size_t query = 0; query < block.queries(); ++query) {
    const std::size_t row = block.first_row + query / block.group();
    const std::size_t head = block.kv_head * block.group() + query % block.group();
    float* output = space.row(op.output, row) + head * size;
    space.kernels.rows.scale(totals[query].values, 1 / totals[query].weight, size, output);
    space.kernels.rows.hadamard(output, size, block.layout->rotation(op.kv_layer, Side::kValues));
    if (op.gated) {
      const float* gate = space.row(op.query, row) + head * op.query_stride() + size;
      space.kernels.rows.gate_by_sigmoid(output, gate, size, output);
    }
  }
}

void AttentionRunner::attend_by_block() {
  workspace_->threads.for_each(blocks_.size(), [&](std::size_t index, std::size_t thread) {
    const Block& block = blocks_[index];
    PartialAttention* totals = &results_[2 * thread * most_queries_];
    PartialAttention* results = totals + most_queries_;
    clear(totals, block.queries());
    for (std::size_t page = 0; page < block.pages; ++page) {
      for (const PageKind kind : kPageKinds) {
        visit(block, kind, page, results, thread);
        merge(block, results, totals);
      }
    }
    finish(block, totals);
  });
}

void AttentionRunner::attend_by_page() {
  const std::size_t blocks = blocks_.size();
  const std::size_t queries = std::ranges::max(blocks_, {}, &Block::queries).queries();
  const std::size_t pages = std::ranges::max(blocks_, {}, &Block::pages).pages;
  // A block's slots are its totals, then two for each page of this wave.
  const std::size_t slots = results_.size() / (blocks * queries);
  const std::size_t wave = (slots - 1) / 2;
  const auto totals = [&](std::size_t block) { return &results_[block * slots * queries]; };
  const auto results = [&](std::size_t block, std::size_t page, PageKind kind) {
    return totals(block) + (1 + 2 * (page % wave) + CacheLayout::index_of(kind)) * queries;
  };
  for (std::size_t first = 0; first < pages; first += wave) {
    const std::size_t count = std::min(wave, pages - first);
    workspace_->threads.for_each(blocks * count, [&](std::size_t task, std::size_t thread) {
      const std::size_t block = task / count;
      const std::size_t page = first + task % count;
      for (const PageKind kind : kPageKinds) {
        if (page < blocks_[block].pages) {
          visit(blocks_[block], kind, page, results(block, page, kind), thread);
        }
      }
    });
    workspace_->threads.for_each(blocks, [&](std::size_t index, std::size_t) {
      const Block& block = blocks_[index];
      if (first == 0) {
        clear(totals(index), queries);
      }
      for (std::size_t page = first; page < std::min(first + count, block.pages); ++page) {
        for (const PageKind kind : kPageKinds) {
          merge(block, results(index, page, kind), totals(index));
        }
      }
      if (first + count == pages) {
        finish(block, totals(index));
      }
    });
  }
}

void AttentionRunner::add_blocks(const op::Attention& op, const Step& step, std::size_t kv_head,
                                 std::span<const Step::Span> relatives) {
  const std::size_t block_rows = std::max<std::size_t>(1, kBlockQueries / (op.heads / op.kv.heads));
  const std::size_t end_row = relatives.back().first_row + relatives.back().rows;
  for (std::size_t row = relatives.front().first_row; row < end_row; row += block_rows) {
    const std::size_t rows = std::min(block_rows, end_row - row);
    const auto first = std::ranges::upper_bound(relatives, row, {}, &Step::Span::first_row) - 1;
    const auto end = std::ranges::lower_bound(relatives, row + rows, {}, &Step::Span::first_row);
    Block& block =
        blocks_.emplace_back(Block{&op, &step.layout(), {first, end}, row, rows, kv_head, 0});
    for (const Step::Span& span : block.spans) {
      block.pages = std::max(block.pages, divide_up(block.positions(span).second, kPageTokens));
    }
  }
}

void AttentionRunner::run(const op::Attention& op, const Step& step) {
  writer_.run(op, step.layout());
  blocks_.clear();
  const auto spans = step.spans();
  for (std::size_t kv_head = 0; kv_head < op.kv.heads; ++kv_head) {
    for (auto first = spans.begin(); first != spans.end();) {
      const Buffer* ancestry = first->state->ancestry();
      const auto end = std::find_if(first + 1, spans.end(), [&](const Step::Span& span) {
        return ancestry == nullptr || span.state->ancestry() != ancestry;
      });
      add_blocks(op, step, kv_head, {first, end});
      first = end;
    }
  }
  const std::size_t threads = workspace_->threads.size();
  if (threads > 1 && blocks_.size() < kBalancedBlocks * threads) {
    attend_by_page();
  } else {
    attend_by_block();
  }
}

}  // namespace cairn
