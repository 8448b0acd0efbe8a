#include "draft/model_drafter.h"

namespace cairn {

MakeDrafter model_drafter(AttachedDrafter /*attached*/, std::optional<std::size_t> /*most_tokens*/,
                          double /*least_probability*/) {
  return {};
}

}  // namespace cairn
