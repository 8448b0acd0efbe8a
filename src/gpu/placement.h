#pragma once

#include <ggml-backend.h>

#include <cstddef>
#include <optional>
#include <vector>

namespace cairn {

// An index into Placement::devices, or nothing for our own CPU back end.
using Place = std::optional<std::size_t>;

// Where each part of a program runs. Embeddings are always looked up on the CPU.
struct Placement {
  std::vector<ggml_backend_dev_t> devices;
  std::vector<Place> layers;  // One for each of Program::layer_starts.
  // The final norm and the logits. Side programs run there too.
  Place head;
  std::size_t cpu_expert_layers = 0;  // The experts of that many first layers stay on the CPU.
  bool cache_on_cpu = false;          // And with it attention and delta net.
  bool draft_on_cpu = false;          // Side programs stay on the CPU.
};

// What the devices' memory is reserved for. A larger step is run in parts.
struct GpuLimits {
  std::size_t step_rows = 512;
  std::size_t outputs = 16;         // Rows of one step that need logits.
  std::size_t drafts = 0;           // Draft rows of one step. This one is a hard limit.
  std::size_t context = 4096;       // The longest sequence. So is this.
  std::size_t cache_tokens = 4096;  // Of all sequences on a device at once; at least `context`.
  std::size_t sequences = 1;        // That keep their tails, windows and recurrent states there.
};

}  // namespace cairn
