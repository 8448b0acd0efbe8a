#include "gpu/device_segment.h"

#include <algorithm>
#include <cstring>
#include <variant>

#include "gpu/page_writer.h"

namespace cairn::gpu {
namespace {

// Whether a row's result depends on its neighbours other than through the cache.
bool joins_rows(const Op& any) {
  const auto* attention = std::get_if<op::Attention>(&any);
  return std::holds_alternative<op::SpanConvolution>(any) ||
         (attention != nullptr && attention->reach == op::Attention::Reach::kSpan);
}

// The position of a span's first output, or its end. Outputs are a span's last rows.
std::size_t first_output_of(const Step& step, const Step::Span& span) {
  const auto rows = step.output_rows();
  const auto count = std::ranges::lower_bound(rows, span.first_row + span.rows) -
                     std::ranges::lower_bound(rows, span.first_row);
  return span.first_position + span.rows - static_cast<std::size_t>(count);
}

void append(const Slice& slice, std::size_t first_output, Part& part) {
  const Step::Span& span = *slice.span;
  for (std::size_t position = slice.first_position; position < slice.end_position(); ++position) {
    if (position >= first_output) {
      part.outputs.push_back(part.rows.size());
    }
    if (position >= span.first_position + span.rows - span.drafts) {
      part.drafts.push_back(part.rows.size());
    }
    part.rows.push_back({&span, part.slices.size(), position});
  }
  part.slices.push_back(slice);
}

Part part_after(const Part& part) {
  Part next;
  next.first_row = part.first_row + part.rows.size();
  next.first_output = part.first_output + part.outputs.size();
  next.first_draft = part.first_draft + part.drafts.size();
  return next;
}

std::vector<BatchShape> batch_shapes(const Part& part) {
  std::vector<BatchShape> shapes;
  shapes.reserve(part.batches.size());
  for (const Batch& batch : part.batches) {
    shapes.push_back({batch.size(), batch.front().rows, batch.front().to.has_value()});
  }
  return shapes;
}

}  // namespace

DeviceSegment::DeviceSegment(const Program& program, const Segment& segment,
                             const CacheLayout& layout, const GpuLimits& limits, Device& device)
    : segment_(&segment),
      layout_(&layout),
      limits_(limits),
      device_(&device),
      graphs_(program, segment, layout, limits, device),
      needs_whole_spans_(std::ranges::any_of(
          std::span(program.ops).first(segment.end_op).subspan(segment.first_op), joins_rows)) {}

Slice DeviceSegment::fit(Slice rest, std::size_t first_output, const Part& part,
                         Claims& claims) const {
  Slice slice = rest;
  slice.rows = std::min(slice.rows, limits_.step_rows - part.rows.size());
  if (segment_->ends_kept) {
    const std::size_t room = limits_.outputs - std::min(limits_.outputs, part.outputs.size());
    const std::size_t end = std::max(first_output, rest.first_position) + room;
    slice.rows = std::min(slice.rows, end - rest.first_position);
  }
  if (needs_whole_spans_) {
    if (rest.rows > limits_.step_rows) {
      fail(ErrorCode::kInvalidArgument, "a drafter's block of {} rows exceeds the step size of {}",
           rest.rows, limits_.step_rows);
    }
    slice.rows = slice.rows == rest.rows || part.rows.empty() ? rest.rows : 0;
  } else {
    for (const auto& shelf : graphs_.shelves) {
      slice.rows = std::min(slice.rows, shelf->most_rows(rest.first_position));
    }
  }
  if (graphs_.states && slice.rows > 0) {
    slice.rows = graphs_.states->claim(*slice.span, slice.rows, claims.states);
  }
  for (std::size_t index = 0; index < claims.pages.size() && slice.rows > 0; ++index) {
    slice.rows = graphs_.shelves[index]->claim(slice, claims.pages[index]) ? slice.rows : 0;
  }
  return slice;
}

void DeviceSegment::run(const Step& step, const Workspace& space,
                        const ThreadScratch& seal_scratch) {
  if (graphs_.states) {
    graphs_.states->begin(step);
  }
  // A step's only span fits, since the shelves are sized for one.
  const std::size_t contested = step.spans().size() > 1 ? graphs_.shelves.size() : 0;
  const Claims none = {std::vector<PageShelf::Claims>(contested), {}};
  Claims claims = none;
  Part part;
  const auto finish_part = [&] {
    ensure(!part.rows.empty(), "an empty part has room for a row");
    device_->guard([&] { run_part(part, space, seal_scratch); });
    part = part_after(part);
    claims = none;
  };
  for (const Step::Span& span : step.spans()) {
    const std::size_t first_output = first_output_of(step, span);
    const std::size_t end = span.first_position + span.rows;
    std::size_t position = segment_->starts_kept ? first_output : span.first_position;
    while (position < end) {
      const Slice slice = fit({&span, position, end - position}, first_output, part, claims);
      if (slice.rows > 0) {
        append(slice, first_output, part);
      }
      position += slice.rows;
      if (position < end) {
        finish_part();
      }
    }
  }
  if (!part.rows.empty()) {
    finish_part();
  }
}

void DeviceSegment::send_indices(const Graph& graph, const Part& part) const {
  for (const Graph::Indices& input : graph.index_inputs) {
    const std::size_t bytes = ggml_nbytes(input.node);
    std::byte* staged = device_->stage(bytes);
    std::memset(staged, 0, bytes);
    input.fill(part, {reinterpret_cast<std::int32_t*>(staged), extent(input.node, 0)});
    device_->send(input.node, 0, staged, bytes);
  }
}

void DeviceSegment::run_part(Part& part, const Workspace& space,
                             const ThreadScratch& seal_scratch) {
  PartShape shape{part.rows.size(), segment_->ends_kept ? part.outputs.size() : 0, 0, {}, {}};
  for (const auto& shelf : graphs_.shelves) {
    shape.shelves.push_back(shelf->load(part, space.threads));
  }
  if (graphs_.states) {
    graphs_.states->load(part);
    shape.drafts = part.drafts.size();
    shape.batches = batch_shapes(part);
  }
  const Graph& graph = graphs_.graph_for(shape);
  send_indices(graph, part);
  for (const auto& [value, node] : graph.value_inputs) {
    std::byte* staged = device_->stage(ggml_nbytes(node));
    std::memcpy(staged, space.row(value, part.first_row), ggml_nbytes(node));
    device_->send(node, 0, staged, ggml_nbytes(node));
  }
  device_->run(graph);

  std::byte* const results = device_->stage(result_bytes(graph));
  std::byte* next = results;
  const auto receive = [&](Node node) {
    device_->receive(node, 0, next, ggml_nbytes(node));
    return reinterpret_cast<const float*>(std::exchange(next, next + ggml_nbytes(node)));
  };
  for (const Graph::Crossing& output : graph.value_outputs) {
    receive(output.node);
  }
  std::vector<NewRows> new_rows;
  new_rows.reserve(graph.stored.size());
  for (const Graph::Stored& stored : graph.stored) {
    new_rows.push_back({stored.kv_layer, receive(stored.keys), receive(stored.values)});
  }
  device_->wait();

  // A row's output never lands on a later part's input.
  next = results;
  for (const auto& [value, node] : graph.value_outputs) {
    float* target = space.row(value, segment_->ends_kept ? part.first_output : part.first_row);
    std::memcpy(target, std::exchange(next, next + ggml_nbytes(node)), ggml_nbytes(node));
  }
  write_pages(part, new_rows, *layout_, space, seal_scratch);
  for (const auto& shelf : graphs_.shelves) {
    shelf->note_written(part);
  }
}

void DeviceSegment::replay(const Step& step) {
  if (!graphs_.states) {
    return;
  }
  device_->guard([&] {
    graphs_.states->replay(step, [&](const Part& part) {
      const Graph& graph = graphs_.graph_for({0, 0, 0, {}, batch_shapes(part)});
      send_indices(graph, part);
      device_->run(graph);
      device_->wait();
    });
  });
}

}  // namespace cairn::gpu
