#pragma once

#include "cpu/workspace.h"
#include "gpu/segment_graphs.h"

namespace cairn::gpu {

// Runs one segment of a program on a device. Its inputs and outputs are in the host's workspace.
//
// It takes a step in as few parts as its limits, its slots and the tail allow. A part is one upload
// of inputs, one graph and one download, after which the host's pages have its rows.
class DeviceSegment {
 public:
  // All of them must outlive it. Throws like SegmentGraphs.
  DeviceSegment(const Program& program, const Segment& segment, const CacheLayout& layout,
                const GpuLimits& limits, Device& device);

  SegmentGraphs& graphs() { return graphs_; }

  void run(const Step& step, const Workspace& space, const ThreadScratch& seal_scratch);
  void replay(const Step& step);

 private:
  // What a part in the making has claimed.
  struct Claims {
    std::vector<PageShelf::Claims> pages;
    StateShelf::Claims states;
  };

  // The most of `rest` that the part can still take, which may be no rows.
  Slice fit(Slice rest, std::size_t first_output, const Part& part, Claims& claims) const;
  void run_part(Part& part, const Workspace& space, const ThreadScratch& seal_scratch);
  void send_indices(const Graph& graph, const Part& part) const;

  const Segment* segment_;
  const CacheLayout* layout_;
  GpuLimits limits_;
  Device* device_;
  SegmentGraphs graphs_;
  bool needs_whole_spans_;
};

}  // namespace cairn::gpu
