#include "lavapipe/lavapipe.h"

#include <ggml-vulkan.h>

#include <cstdlib>

#include "base/error.h"

namespace cairn {

ggml_backend_dev_t lavapipe() {
  static ggml_backend_reg* const vulkan = [] {
    setenv("VK_DRIVER_FILES", CAIRN_VULKAN_DRIVERS, 1);
    // ggml hides software devices unless they are named.
    setenv("GGML_VK_VISIBLE_DEVICES", "0", 1);
    // It offers cooperative matrices, but ggml's shaders for them give wrong results on it.
    setenv("GGML_VK_DISABLE_COOPMAT", "1", 1);
    setenv("GGML_VK_DISABLE_COOPMAT2", "1", 1);
    return ggml_backend_vk_reg();
  }();
  if (vulkan == nullptr || ggml_backend_reg_dev_count(vulkan) == 0) {
    fail(ErrorCode::kNotFound, "no Vulkan driver starts from {}; 'make test' installs one",
         CAIRN_VULKAN_DRIVERS);
  }
  return ggml_backend_reg_dev_get(vulkan, 0);
}

}  // namespace cairn
