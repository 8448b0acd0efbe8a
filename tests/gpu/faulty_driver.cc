#include "gpu/faulty_driver.h"

namespace cairn {
namespace {

const FaultyDriver*& current() {
  static const FaultyDriver* driver = nullptr;
  return driver;
}

template <class Hook, class... Arguments>
void call(Hook FaultyDriver::* hook, Arguments... arguments) {
  if (current() != nullptr && current()->*hook) {
    (current()->*hook)(arguments...);
  }
}

}  // namespace

FaultyDriver::FaultyDriver() {
  current() = this;
}

FaultyDriver::~FaultyDriver() {
  current() = nullptr;
}

decltype(ggml_backend_dev_buffer_type) real_open asm("__real_ggml_backend_dev_buffer_type");
decltype(ggml_backend_dev_buffer_type) wrapped_open asm("__wrap_ggml_backend_dev_buffer_type");
decltype(ggml_backend_dev_supports_op) real_ask asm("__real_ggml_backend_dev_supports_op");
decltype(ggml_backend_dev_supports_op) wrapped_ask asm("__wrap_ggml_backend_dev_supports_op");
decltype(ggml_backend_graph_compute) real_run asm("__real_ggml_backend_graph_compute_async");
decltype(ggml_backend_graph_compute) wrapped_run asm("__wrap_ggml_backend_graph_compute_async");

ggml_backend_buffer_type_t wrapped_open(ggml_backend_dev_t device) {
  call(&FaultyDriver::before_open);
  return real_open(device);
}

bool wrapped_ask(ggml_backend_dev_t device, const ggml_tensor* node) {
  call(&FaultyDriver::before_asked_about, node);
  return real_ask(device, node);
}

ggml_status wrapped_run(ggml_backend_t queue, ggml_cgraph* graph) {
  const ggml_status status = real_run(queue, graph);
  call(&FaultyDriver::after_graph, graph);
  return status;
}

}  // namespace cairn
