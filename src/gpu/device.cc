#include "gpu/device.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "base/arithmetic.h"

namespace cairn::gpu {
namespace {

constexpr std::size_t kUploadBytes = 16 * kMiB;
constexpr std::size_t kStagingAlignment = 256;

// ggml's graph allocator leaves alone a tensor that has any address, so declared ones get this.
constexpr std::max_align_t kNowhere = {};

void set_addresses(ggml_context* arena, const void* address) {
  for (Node node = ggml_get_first_tensor(arena); node != nullptr;
       node = ggml_get_next_tensor(arena, node)) {
    node->data = const_cast<void*>(address);
  }
}

std::size_t arena_bytes(ggml_context* arena, ggml_backend_buffer_type_t memory) {
  set_addresses(arena, nullptr);
  const std::size_t bytes = ggml_backend_alloc_ctx_tensors_from_buft_size(arena, memory);
  set_addresses(arena, &kNowhere);
  return bytes;
}

// A device copies from its own pinned memory without waiting for each transfer. ggml pins Vulkan's
// for the first device only, and would open that one for it, even if it does not start.
ggml_backend_buffer_type_t transfer_memory(ggml_backend_dev_t handle) {
  ggml_backend_reg_t backend = ggml_backend_dev_backend_reg(handle);
  const bool can_pin = std::string_view(ggml_backend_reg_name(backend)) != "Vulkan" ||
                       ggml_backend_reg_dev_get(backend, 0) == handle;
  ggml_backend_buffer_type_t pinned = can_pin ? ggml_backend_dev_host_buffer_type(handle) : nullptr;
  return pinned != nullptr ? pinned : ggml_backend_cpu_buffer_type();
}

}  // namespace

Device::Device(ggml_backend_dev_t handle, std::size_t most_tensors)
    : handle_(handle),
      memory_(ggml_backend_dev_buffer_type(handle)),
      weights_(make_context(most_tensors)),
      cache_(make_context(most_tensors)),
      staging_bytes_(kUploadBytes) {}

// The queue drains before the memory goes, which throws if the device is lost.
Device::~Device() {
  try {
    ggml_backend_free(queue_.release());
  } catch (const std::exception& failure) {
    spdlog::warn("{} did not stop cleanly: {}", ggml_backend_dev_name(handle_), failure.what());
  }
}

std::string Device::name() const {
  return fmt::format("{} ({})", ggml_backend_dev_name(handle_),
                     ggml_backend_dev_description(handle_));
}

bool Device::supports(const ggml_tensor* node) const {
  return ggml_backend_dev_supports_op(handle_, node);
}

void Device::fail_for_memory(std::string_view what) const {
  fail(ErrorCode::kOutOfMemory, "{} is out of memory or failed ({}); lower -ngl, -c or -np", name(),
       what);
}

void Device::check_intact() const {
  if (!failure_.empty()) {
    fail(ErrorCode::kIo,
         "{} failed and cannot go on ({}); restart with a larger --fit-target or a lower -ngl",
         name(), failure_);
  }
}

void Device::on_queue(const std::function<void()>& call) {
  check_intact();
  try {
    call();
  } catch (const std::exception& failure) {
    failure_ = fmt::format("the driver says: {}", failure.what());
    fail(ErrorCode::kOutOfMemory,
         "{} is out of memory or failed ({}); restart with a larger --fit-target or a lower -ngl",
         name(), failure_);
  }
}

Node Device::declare(ggml_context* arena, ggml_type type, Extents extents) {
  ensure(!queue_, "tensors are declared before a device allocates");
  Node node = make_tensor(arena, type, extents);
  node->data = const_cast<std::max_align_t*>(&kNowhere);
  return node;
}

Node Device::constant(Key key, ggml_type type, Extents extents, Fill fill) {
  auto found = constants_.find(key);
  if (found == constants_.end()) {
    Node node = declare(weights_.get(), type, extents);
    found = constants_.emplace(key, Constant{node, std::move(fill), nullptr}).first;
  }
  return found->second.node;
}

Node Device::weight(const Tensor& tensor) {
  const Key key = {&tensor, 0};
  const auto& shape = tensor.shape;
  Node node = constant(key, tensor.type, {shape[0], shape[1], shape[2], shape[3]}, {});
  constants_.at(key).tensor = &tensor;
  return node;
}

Node Device::vector(const std::vector<float>& values) {
  return constant({values.data(), 0}, GGML_TYPE_F32, {values.size()}, [&values](std::byte* to) {
    std::memcpy(to, values.data(), values.size() * sizeof(float));
  });
}

Node Device::cache_tensor(ggml_type type, Extents extents) {
  return declare(cache_.get(), type, extents);
}

void Device::measure(const Graph& graph) {
  const ggml_gallocr_ptr allocator(ggml_gallocr_new(memory_));
  std::size_t bytes = 0;
  ggml_gallocr_reserve_n_size(allocator.get(), graph.nodes(), nullptr, nullptr, &bytes);
  scratch_bytes_ = std::max(scratch_bytes_, bytes);
}

void Device::expect_staging(std::size_t bytes) {
  staging_bytes_ = std::max(staging_bytes_, bytes);
}

DeviceBytes Device::bytes() {
  ensure(!queue_, "a device is sized before it allocates");
  return {arena_bytes(weights_.get(), memory_), arena_bytes(cache_.get(), memory_), scratch_bytes_};
}

ggml_backend_buffer_ptr Device::allocate_arena(ggml_context* arena, std::string_view what) {
  const std::size_t bytes = arena_bytes(arena, memory_);
  if (bytes == 0) {
    return nullptr;
  }
  set_addresses(arena, nullptr);
  ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors_from_buft(arena, memory_));
  if (!buffer) {
    fail_for_memory(fmt::format("no room for {} MiB of {}", divide_up(bytes, kMiB), what));
  }
  return buffer;
}

void Device::allocate(std::size_t threads) {
  weight_buffer_ = allocate_arena(weights_.get(), "weights");
  cache_buffer_ = allocate_arena(cache_.get(), "cache");
  queue_.reset(ggml_backend_dev_init(handle_, nullptr));
  if (!queue_) {
    fail_for_memory("it did not start");
  }
  if (void* setter = ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(handle_),
                                                       "ggml_backend_set_n_threads")) {
    reinterpret_cast<ggml_backend_set_n_threads_t>(setter)(queue_.get(), static_cast<int>(threads));
  }
  if (weight_buffer_) {
    ggml_backend_buffer_set_usage(weight_buffer_.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  }
  // Attention multiplies the slots that it masks by 0, so they must hold finite numbers.
  if (cache_buffer_) {
    ggml_backend_buffer_clear(cache_buffer_.get(), 0);
  }
  for (const auto& [key, constant] : constants_) {
    upload(constant);
  }
  wait();
}

void Device::upload(const Constant& constant) {
  const std::size_t total = ggml_nbytes(constant.node);
  if (constant.tensor == nullptr) {
    std::byte* staged = stage(total);
    constant.fill(staged);
    send(constant.node, 0, staged, total);
    return;
  }
  for (std::size_t offset = 0; offset < total; offset += kUploadBytes) {
    const auto part =
        constant.tensor->bytes.subspan(offset, std::min(kUploadBytes, total - offset));
    std::byte* staged = stage(part.size());
    // Reading the file rather than its mapping leaves no weight resident on the host.
    if (constant.tensor->file != nullptr) {
      constant.tensor->file->copy(part, staged);
    } else {
      std::ranges::copy(part, staged);
    }
    send(constant.node, offset, staged, part.size());
  }
}

void Device::place(const Graph& graph) {
  if (!scratch_) {
    scratch_.reset(ggml_gallocr_new(memory_));
  }
  // Only an allocator that placed everything is kept. It plans anew for each graph, since it would
  // otherwise take any graph with as many nodes for the last one.
  ggml_gallocr_ptr allocator = std::move(scratch_);
  const std::size_t before = ggml_gallocr_get_buffer_size(allocator.get(), 0);
  ++generation_;
  if (!ggml_gallocr_reserve(allocator.get(), graph.nodes()) ||
      !ggml_gallocr_alloc_graph(allocator.get(), graph.nodes())) {
    fail_for_memory(fmt::format("no room for {} MiB of scratch", divide_up(scratch_bytes_, kMiB)));
  }
  generation_ -= ggml_gallocr_get_buffer_size(allocator.get(), 0) == before ? 1 : 0;
  scratch_ = std::move(allocator);
}

std::byte* Device::stage(std::size_t bytes) {
  const std::size_t size = staging_ ? ggml_backend_buffer_get_size(staging_.get()) : 0;
  if (staged_ + bytes > size) {
    wait();
  }
  if (bytes > size || !staging_) {
    expect_staging(bytes);
    staging_.reset();
    staging_.reset(ggml_backend_buft_alloc_buffer(transfer_memory(handle_), staging_bytes_));
    if (!staging_) {
      fail_for_memory("no host memory for transfers");
    }
  }
  auto* base = static_cast<std::byte*>(ggml_backend_buffer_get_base(staging_.get()));
  return base + std::exchange(staged_, round_up(staged_ + bytes, kStagingAlignment));
}

void Device::send(Node to, std::size_t offset, const std::byte* staged, std::size_t bytes) {
  on_queue([&] { ggml_backend_tensor_set_async(queue_.get(), to, staged, offset, bytes); });
}

void Device::receive(Node from, std::size_t offset, std::byte* staged, std::size_t bytes) {
  on_queue([&] { ggml_backend_tensor_get_async(queue_.get(), from, staged, offset, bytes); });
}

void Device::run(const Graph& graph) {
  // Some devices upload on a queue of their own.
  wait();
  on_queue([&] {
    const ggml_status status = ggml_backend_graph_compute_async(queue_.get(), graph.nodes());
    if (status != GGML_STATUS_SUCCESS) {
      throw std::runtime_error(ggml_status_to_string(status));
    }
  });
  ++runs_;
}

void Device::wait() {
  on_queue([&] { ggml_backend_synchronize(queue_.get()); });
  staged_ = 0;
}

void Device::copy_slot(std::span<const Node> tensors, std::size_t from, std::size_t to) {
  const ggml_context_ptr views = make_context(2 * tensors.size());
  wait();
  for (Node tensor : tensors) {
    const auto view = [&](std::size_t slot) {
      const std::int64_t count = tensor->ne[0] * tensor->ne[1] * tensor->ne[2];
      Node node = ggml_view_1d(views.get(), tensor, count, slot * tensor->nb[3]);
      ggml_backend_view_init(node);
      return node;
    };
    on_queue(
        [&] { ggml_backend_tensor_copy_async(queue_.get(), queue_.get(), view(from), view(to)); });
  }
  wait();
}

}  // namespace cairn::gpu
