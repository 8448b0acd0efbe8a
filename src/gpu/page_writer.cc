#include "gpu/page_writer.h"

#include <vector>

#include "cpu/tile_writer.h"

namespace cairn::gpu {

void write_pages(const Part& part, std::span<const NewRows> layers, const CacheLayout& layout,
                 const Workspace& workspace, const ThreadScratch& seal_scratch) {
  struct Task {
    std::size_t layer;
    std::size_t head;
    Side side;
    const float* rows;
  };
  std::vector<Task> tasks;
  for (const NewRows& layer : layers) {
    for (std::size_t head = 0; head < layout.shape().kv_layers[layer.kv_layer].heads; ++head) {
      tasks.push_back({layer.kv_layer, head, Side::kKeys, layer.keys});
      tasks.push_back({layer.kv_layer, head, Side::kValues, layer.values});
    }
  }
  workspace.threads.for_each(tasks.size(), [&](std::size_t index, std::size_t thread) {
    const Task& task = tasks[index];
    const KvShape& kv = layout.shape().kv_layers[task.layer];
    const PageGroup& group = layout.group_of(task.layer);
    const float* values = task.rows + task.head * kv.head_size;
    for (const Row& row : part.rows) {
      const std::size_t token = row.position % kPageTokens;
      const auto tile = [&](PageKind kind) {
        std::byte* page = row.span->page(kind, row.position / kPageTokens);
        return page == nullptr ? Tile() : layout.head(kind, page, task.layer, task.head)[task.side];
      };
      const Tile exact = tile(group.exact());
      const Tile record = tile(group.records());
      if (exact.data != nullptr) {
        write_row(workspace.kernels, values, exact, token);
      }
      if (record.data != nullptr && !group.seals_pages) {
        write_row(workspace.kernels, values, record, token);
      } else if (record.data != nullptr && token + 1 == kPageTokens) {
        seal_tile(workspace.kernels, layout.settings().encoder, exact, record,
                  seal_scratch.of<std::byte>(thread));
      }
      values += kv.heads * kv.head_size;
    }
  });
}

}  // namespace cairn::gpu
