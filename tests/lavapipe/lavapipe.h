#pragma once

#include <ggml-backend.h>

namespace cairn {

// Mesa's software Vulkan device, from the test environment, whatever GPUs the machine has. Call it
// before anything else starts Vulkan. Throws kNotFound.
ggml_backend_dev_t lavapipe();

}  // namespace cairn
