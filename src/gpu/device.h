#pragma once

#include <ggml-cpp.h>

#include <cstddef>
#include <exception>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "gpu/gpu_backend.h"
#include "gpu/graph.h"

namespace cairn::gpu {

// One ggml device's memory and queue. Tensors are first only declared, and graphs only measured,
// which gives the sizes; allocate() then takes that memory, and nothing new may be declared.
class Device {
 public:
  // A constant is named by what it was made from, and a number.
  using Key = std::pair<const void*, std::size_t>;
  using Fill = std::function<void(std::byte*)>;

  Device(ggml_backend_dev_t handle, std::size_t most_tensors);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  std::string name() const;
  bool supports(const ggml_tensor* node) const;

  // Each is declared by its first use.
  Node weight(const Tensor& tensor);
  Node constant(Key key, ggml_type type, Extents extents, Fill fill);
  Node vector(const std::vector<float>& values);
  // It starts as zeros.
  Node cache_tensor(ggml_type type, Extents extents);

  void measure(const Graph& graph);
  // Notes a call of stage() to come.
  void expect_staging(std::size_t bytes);
  DeviceBytes bytes();
  std::size_t staging_bytes() const { return staging_bytes_; }

  // Uploads the weights. `threads` is for a device that is a CPU.
  void allocate(std::size_t threads);
  // Gives a graph its place in the scratch memory, which all graphs share.
  void place(const Graph& graph);
  // It rises when that memory moves, which voids the graphs placed before.
  std::size_t generation() const { return generation_; }

  // Host memory for transfers, valid until the next call. Transfers and graphs are queued in order.
  std::byte* stage(std::size_t bytes);
  void send(Node to, std::size_t offset, const std::byte* staged, std::size_t bytes);
  void receive(Node from, std::size_t offset, std::byte* staged, std::size_t bytes);
  void run(const Graph& graph);
  void wait();
  // Copies one entry along the last axis of each tensor to another.
  void copy_slot(std::span<const Node> tensors, std::size_t from, std::size_t to);
  std::size_t runs() const { return runs_; }
  // A queue that failed is left half recorded, so from then on this and every use of it throw kIo.
  void check_intact() const;

  // Drivers report failure, nearly always a lack of memory, by exceptions of their own.
  template <class Body>
  void guard(const Body& body) const {
    try {
      body();
    } catch (const Error&) {
      throw;
    } catch (const std::exception& failure) {
      fail_for_memory(failure.what());
    }
  }

 private:
  struct Constant {
    Node node;
    Fill fill;
    const Tensor* tensor;  // In place of `fill`.
  };

  [[noreturn]] void fail_for_memory(std::string_view what) const;
  void on_queue(const std::function<void()>& call);
  Node declare(ggml_context* arena, ggml_type type, Extents extents);
  ggml_backend_buffer_ptr allocate_arena(ggml_context* arena, std::string_view what);
  void upload(const Constant& constant);

  ggml_backend_dev_t handle_;
  ggml_backend_buffer_type_t memory_;
  ggml_context_ptr weights_;
  ggml_context_ptr cache_;
  std::map<Key, Constant> constants_;
  std::size_t scratch_bytes_ = 0;
  std::size_t staging_bytes_;

  ggml_backend_buffer_ptr weight_buffer_;
  ggml_backend_buffer_ptr cache_buffer_;
  ggml_backend_buffer_ptr staging_;
  ggml_gallocr_ptr scratch_;
  ggml_backend_ptr queue_;
  std::string failure_;  // Of the queue.
  std::size_t staged_ = 0;
  std::size_t generation_ = 0;
  std::size_t runs_ = 0;
};

}  // namespace cairn::gpu
