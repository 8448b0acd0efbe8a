#include "cpu/cache_writer.h"

#include <algorithm>

#include "cpu/tile_writer.h"
#include "cpu/turns.h"

namespace cairn {
namespace {

std::size_t turn_bytes(const Rope& rope, std::size_t rows) {
  return rows * 2 * rope.frequencies.size() * sizeof(float);
}

}  // namespace

CacheWriter::CacheWriter(const Program& program, Workspace& workspace)
    : program_(&program), workspace_(&workspace), turns_(program.ropes.size()) {
  scratch_.reserve(workspace.threads.size(), seal_bytes(program.state));
}

std::size_t CacheWriter::scratch_bytes(const Program& program, std::size_t threads,
                                       std::size_t rows) {
  std::size_t bytes = ThreadScratch::bytes_for(threads, seal_bytes(program.state)) +
                      rows * (sizeof(Run) + sizeof(FullPage));
  for (const Rope& rope : program.ropes) {
    bytes += mapped_bytes(turn_bytes(rope, rows));
  }
  return bytes;
}

void CacheWriter::begin(const Step& step) {
  compute_turns(step);
  runs_.reserve(step.tokens().size());
  full_pages_.reserve(step.tokens().size());
}

void CacheWriter::list_runs(const op::Attention& op, const PageGroup& group,
                            std::span<const SpanRows> spans) {
  runs_.clear();
  full_pages_.clear();
  for (const SpanRows& owner : spans) {
    const std::size_t length = owner.first_position + owner.rows;
    for (std::size_t position = owner.first_position; position < length;) {
      const std::size_t end = std::min(length, round_up(position + 1, CodeMatrix::kStripRows));
      const std::size_t row = owner.first_row + position - owner.first_position;
      runs_.push_back({&owner, row, row + end - position});
      const std::size_t page = position / kPageTokens;
      if (op.stores() && end % kPageTokens == 0 && group.seals_pages &&
          owner.span->page(group.records(), page) != nullptr) {
        full_pages_.push_back({owner.span, page});
      }
      position = end;
    }
  }
}

void CacheWriter::compute_turns(const Step& step) {
  for (std::size_t index = 0; index < turns_.size(); ++index) {
    const Rope& rope = program_->ropes[index];
    const std::size_t pairs = rope.frequencies.size();
    turns_[index].reserve(turn_bytes(rope, step.tokens().size()));
    auto* turns = turns_[index].as<float>();
    for (const Step::Span& span : step.spans()) {
      for (std::size_t row = 0; row < span.rows; ++row, turns += 2 * pairs) {
        write_turns(rope, span.first_position + row, turns);
      }
    }
  }
}

// Queries take the keys' Hadamard transform too, which leaves their dot products as they were.
void CacheWriter::rotate(const op::Attention& op, const CacheLayout& layout, const SpanRows& owner,
                         std::size_t row, float* head, const std::optional<Norm>& norm) const {
  const RowKernels& kernels = workspace_->kernels.rows;
  const Rope& rope = program_->ropes[op.rope];
  const std::size_t turn =
      owner.span->first_row + owner.position(op, row) - owner.span->first_position;
  if (norm) {
    kernels.normalize(head, *norm, head);
  }
  kernels.rotate(head, rope, turns_[op.rope].as<float>() + turn * 2 * rope.frequencies.size());
  kernels.hadamard(head, op.kv.head_size, layout.rotation(op.kv_layer, Side::kKeys));
}

void CacheWriter::prepare_queries(const op::Attention& op, const CacheLayout& layout,
                                  const Run& run, std::size_t kv_head) const {
  const std::size_t heads = op.heads / op.kv.heads;
  for (std::size_t row = run.first_row; row < run.end_row; ++row) {
    for (std::size_t head = kv_head * heads; head < (kv_head + 1) * heads; ++head) {
      float* query = workspace_->row(op.query, row) + head * op.query_stride();
      rotate(op, layout, *run.owner, row, query, op.query_norm);
      workspace_->kernels.rows.scale(query, op.scale, op.kv.head_size, query);
    }
  }
}

void CacheWriter::append(const op::Attention& op, const CacheLayout& layout, const Run& run,
                         std::size_t kv_head, std::size_t thread) const {
  const RowKernels& kernels = workspace_->kernels.rows;
  const PageGroup& group = layout.group_of(op.kv_layer);
  const std::size_t size = op.kv.head_size;
  for (std::size_t row = run.first_row; row < run.end_row; ++row) {
    const std::size_t position = run.owner->position(op, row);
    float* key = workspace_->row(op.key, row) + kv_head * size;
    float* value = workspace_->row(op.value, row) + kv_head * size;
    if (value == key) {
      value = scratch_.of<float>(thread);
      std::copy_n(key, size, value);
    }
    rotate(op, layout, *run.owner, row, key, op.key_norm);
    if (op.value_norm) {
      kernels.normalize(value, *op.value_norm, value);
    }
    kernels.hadamard(value, size, layout.rotation(op.kv_layer, Side::kValues));
    for (const PageKind kind : group.kinds()) {
      std::byte* page = run.owner->span->page(kind, position / kPageTokens);
      if (page != nullptr && (kind.is_exact() || !group.seals_pages)) {
        const HeadPage head = layout.head(kind, page, op.kv_layer, kv_head);
        write_row(workspace_->kernels, key, head.keys, position % kPageTokens);
        write_row(workspace_->kernels, value, head.values, position % kPageTokens);
      }
    }
  }
}

void CacheWriter::run(const op::Attention& op, const CacheLayout& layout,
                      std::span<const SpanRows> spans) {
  const PageGroup& group = layout.group_of(op.kv_layer);
  list_runs(op, group, spans);
  ThreadPool& threads = workspace_->threads;
  threads.for_each(op.kv.heads * runs_.size(), [&](std::size_t task, std::size_t thread) {
    if (op.reads()) {
      prepare_queries(op, layout, runs_[task / op.kv.heads], task % op.kv.heads);
    }
    if (op.stores()) {
      append(op, layout, runs_[task / op.kv.heads], task % op.kv.heads, thread);
    }
  });
  const std::size_t tiles = 2 * op.kv.heads;
  threads.for_each(tiles * full_pages_.size(), [&](std::size_t task, std::size_t thread) {
    const FullPage& page = full_pages_[task / tiles];
    const auto tile = [&](PageKind kind) {
      const HeadPage head =
          layout.head(kind, page.span->page(kind, page.index), op.kv_layer, task % tiles / 2);
      return task % 2 == 0 ? head.keys : head.values;
    };
    seal_tile(workspace_->kernels, layout.settings().encoder, tile(group.exact()),
              tile(group.records()), scratch_.of<std::byte>(thread));
  });
}

}  // namespace cairn
