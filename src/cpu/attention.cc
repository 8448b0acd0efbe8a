#include "cpu/attention.h"

#include <algorithm>
#include <variant>

#include "base/error.h"
#include "cpu/block_selector.h"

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

// Whether two sequences are likely to read some of the same pages.
bool are_related(const SpanRows& left, const SpanRows& right, std::size_t window) {
  const Buffer* ancestry = left.span->state->ancestry();
  const auto [earlier, later] = std::minmax(left.first_position, right.first_position);
  return ancestry != nullptr && right.span->state->ancestry() == ancestry &&
         (window == 0 || later - earlier < window);
}

}  // namespace

AttentionRunner::Range AttentionRunner::Block::rows_in(const SpanRows& span) const {
  return {std::max(first_row, span.first_row),
          std::min(first_row + rows, span.first_row + span.rows)};
}

AttentionRunner::Range AttentionRunner::Block::keys_of(const SpanRows& span,
                                                       std::size_t row) const {
  using enum op::Attention::Reach;
  const std::size_t position = span.position(*op, row);
  const std::size_t end = op->reach == kSpan   ? span.first_position + span.rows
                          : op->reach == kPast ? position
                                               : position + 1;
  return {std::max(op->first_key, group->first_visible(position)), end};
}

AttentionRunner::Range AttentionRunner::Block::pages_of(const SpanRows& span) const {
  const auto [first, end] = rows_in(span);
  return {keys_of(span, first).first / kPageTokens,
          divide_up(keys_of(span, end - 1).second, kPageTokens)};
}

std::byte* AttentionRunner::Block::memory_of(const SpanRows& span, PageKind kind,
                                             std::size_t page) const {
  const auto [first, end] = pages_of(span);
  return page >= first && page < end ? span.span->page(kind, page) : nullptr;
}

const std::byte* AttentionRunner::Block::first_read(const SpanRows& span, std::size_t page) const {
  const std::size_t position = span.position(*op, rows_in(span).second - 1);
  const PageKind kind = group->first_exact(page, position) > 0 ? group->records() : group->exact();
  std::byte* memory = memory_of(span, kind, page);
  return memory == nullptr ? nullptr : layout->head(kind, memory, op->kv_layer, kv_head).keys.data;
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
         rows * (sizeof(SpanRows) + most.kv_heads * sizeof(Block)) +
         CacheWriter::scratch_bytes(program, threads, rows);
}

void AttentionRunner::begin(const Step& step) {
  spans_.reserve(step.spans().size());
  blocks_.reserve(step.tokens().size() * most_kv_heads_);
  writer_.begin(step);
}

void AttentionRunner::list_spans(const Step& step) {
  const bool only_outputs = workspace_->rows < step.tokens().size();
  const auto outputs = step.output_rows();
  spans_.clear();
  std::size_t first_row = 0;
  for (const Step::Span& span : step.spans()) {
    // A span's outputs are its last rows.
    const auto end = std::ranges::lower_bound(outputs, span.first_row + span.rows);
    const std::size_t rows =
        only_outputs ? static_cast<std::size_t>(end - outputs.begin()) - first_row : span.rows;
    if (rows > 0) {
      spans_.push_back({&span, first_row, rows, span.first_position + span.rows - rows});
    }
    first_row += rows;
  }
}

PageQuery* AttentionRunner::list_queries(const Block& block, const SpanRows& span, PageKind kind,
                                         std::size_t page, PartialAttention* results,
                                         PageQuery* visits) const {
  const op::Attention& op = *block.op;
  const std::size_t heads = block.heads();
  const auto [first_row, end_row] = block.rows_in(span);
  for (std::size_t row = first_row; row < end_row; ++row) {
    const auto [first_key, end_key] = block.keys_of(span, row);
    const std::size_t first_exact = block.group->first_exact(page, span.position(op, row));
    PageQuery visit = {
        nullptr, std::max(page_tokens_before(first_key, page), kind.is_exact() ? first_exact : 0),
        std::min(page_tokens_before(end_key, page), kind.is_exact() ? kPageTokens : first_exact),
        nullptr};
    if (op.is_sparse()) {
      keep_selected({workspace_->row(op.blocks, row), workspace_->width(op.blocks)},
                    op.block_tokens, page, visit);
    }
    const float* queries = workspace_->row(op.query, row);
    for (std::size_t index = 0; index < heads && visit.begin < visit.end; ++index) {
      visit.query = queries + (block.kv_head * heads + index) * op.query_stride();
      visit.result = &results[(row - block.first_row) * heads + index];
      *visits++ = visit;
    }
  }
  return visits;
}

void AttentionRunner::visit(const Block& block, PageKind kind, std::size_t page,
                            PartialAttention* results, std::size_t thread) const {
  clear(results, block.queries());
  auto* const visits = visits_.of<PageQuery>(thread);
  for (auto span = block.spans.begin(); span != block.spans.end();) {
    std::byte* const memory = block.memory_of(*span, kind, page);
    if (memory == nullptr) {
      ++span;
      continue;
    }
    const std::byte* next = block.op->is_sparse() ? nullptr : block.first_read(*span, page + 1);
    PageQuery* end = visits;
    for (; span != block.spans.end() && block.memory_of(*span, kind, page) == memory; ++span) {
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
    const std::size_t row = block.first_row + query / block.heads();
    const std::size_t head = block.kv_head * block.heads() + query % block.heads();
    float* output = space.row(op.output, row) + head * size;
    if (totals[query].weight == 0) {
      std::fill_n(output, size, 0.0F);
      continue;
    }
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
      for (const PageKind kind : block.group->kinds()) {
        visit(block, kind, block.first_page + page, results, thread);
        merge(block, results, totals);
      }
    }
    finish(block, totals);
  });
}

void AttentionRunner::attend_by_page() {
  const std::size_t blocks = blocks_.size();
  const std::size_t queries = std::ranges::max(blocks_, {}, &Block::queries).queries();
  // Counted from each block's first. One wave runs even if no query sees a key.
  const std::size_t pages =
      std::max<std::size_t>(1, std::ranges::max(blocks_, {}, &Block::pages).pages);
  const auto kinds = blocks_.front().group->kinds();
  // A block's slots are its totals, then two for each page of this wave.
  const std::size_t slots = results_.size() / (blocks * queries);
  const std::size_t wave = (slots - 1) / 2;
  const auto totals = [&](std::size_t block) { return &results_[block * slots * queries]; };
  const auto results = [&](std::size_t block, std::size_t page, PageKind kind) {
    return totals(block) + (1 + 2 * (page % wave) + (kind.is_exact() ? 1 : 0)) * queries;
  };
  for (std::size_t first = 0; first < pages; first += wave) {
    const std::size_t count = std::min(wave, pages - first);
    workspace_->threads.for_each(blocks * count, [&](std::size_t task, std::size_t thread) {
      const std::size_t block = task / count;
      const std::size_t page = first + task % count;
      for (const PageKind kind : kinds) {
        if (page < blocks_[block].pages) {
          visit(blocks_[block], kind, blocks_[block].first_page + page, results(block, page, kind),
                thread);
        }
      }
    });
    workspace_->threads.for_each(blocks, [&](std::size_t index, std::size_t) {
      const Block& block = blocks_[index];
      if (first == 0) {
        clear(totals(index), queries);
      }
      for (std::size_t page = first; page < std::min(first + count, block.pages); ++page) {
        for (const PageKind kind : kinds) {
          merge(block, results(index, page, kind), totals(index));
        }
      }
      if (first + count == pages) {
        finish(block, totals(index));
      }
    });
  }
}

void AttentionRunner::add_blocks(const op::Attention& op, const CacheLayout& layout,
                                 std::size_t kv_head, std::span<const SpanRows> relatives) {
  const std::size_t block_rows = std::max<std::size_t>(1, kBlockQueries / (op.heads / op.kv.heads));
  const std::size_t end_row = relatives.back().first_row + relatives.back().rows;
  for (std::size_t row = relatives.front().first_row; row < end_row; row += block_rows) {
    const std::size_t rows = std::min(block_rows, end_row - row);
    const auto first = std::ranges::upper_bound(relatives, row, {}, &SpanRows::first_row) - 1;
    const auto end = std::ranges::lower_bound(relatives, row + rows, {}, &SpanRows::first_row);
    Block& block = blocks_.emplace_back(
        Block{&op, &layout, &layout.group_of(op.kv_layer), {first, end}, row, rows, kv_head});
    Range pages = block.pages_of(*first);
    for (const SpanRows& span : block.spans) {
      const Range more = block.pages_of(span);
      pages = {std::min(pages.first, more.first), std::max(pages.second, more.second)};
    }
    block.first_page = pages.first;
    block.pages = std::max(pages.first, pages.second) - pages.first;
  }
}

void AttentionRunner::run(const op::Attention& op, const Step& step) {
  const CacheLayout& layout = step.layout();
  const PageGroup& group = layout.group_of(op.kv_layer);
  if (op.stores()) {
    ensure(workspace_->rows == step.tokens().size() && op.reach != op::Attention::Reach::kPast,
           "an op stores every row, each at its own position");
    ensure(group.drafts || std::ranges::none_of(step.spans(), &Step::Span::is_side),
           "a side stores only a drafter's layers");
  }
  list_spans(step);
  writer_.run(op, layout, spans_);
  if (!op.reads()) {
    return;
  }
  blocks_.clear();
  for (std::size_t kv_head = 0; kv_head < op.kv.heads; ++kv_head) {
    for (auto first = spans_.begin(); first != spans_.end();) {
      const auto end = std::find_if_not(first + 1, spans_.end(), [&](const SpanRows& span) {
        return are_related(*first, span, group.window);
      });
      add_blocks(op, layout, kv_head, {first, end});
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
