#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <vector>

#include "gpu/lowering.h"
#include "gpu/segments.h"

namespace cairn::gpu {

// A device segment's shelves, and its graphs for the shapes that ran last.
class SegmentGraphs {
 public:
  // Declares its tensors and measures its largest graphs. Throws kUnsupported, naming the layer
  // and op, if the device cannot run one of their nodes.
  SegmentGraphs(const Program& program, const Segment& segment, const CacheLayout& layout,
                const GpuLimits& limits, Device& device);

  // Once the device has allocated: takes the scratch memory of the largest graphs.
  void reserve();
  // Placed, and valid until the device's next.
  const Graph& graph_for(const PartShape& shape);

  std::vector<std::unique_ptr<PageShelf>> shelves;
  std::unique_ptr<StateShelf> states;  // Null without delta nets.

 private:
  struct Cached {
    PartShape shape;
    std::unique_ptr<Graph> graph;
  };

  std::span<const Op> ops() const;
  void make_shelves();
  std::vector<PartShape> largest_shapes() const;
  std::size_t most_nodes(const PartShape& shape) const;
  std::unique_ptr<Graph> build(const PartShape& shape, bool checks_support) const;
  void check_support(const Graph& graph, int first_node, std::size_t op) const;

  const Program* program_;
  const Segment* segment_;
  const CacheLayout* layout_;
  GpuLimits limits_;
  Device* device_;
  std::list<Cached> cached_;  // The latest first.
  std::size_t generation_ = 0;
};

// The bytes of a graph's results for the host.
std::size_t result_bytes(const Graph& graph);

}  // namespace cairn::gpu
