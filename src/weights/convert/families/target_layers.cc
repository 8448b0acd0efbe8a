#include "weights/convert/families/target_layers.h"

#include <cstdint>
#include <vector>

namespace cairn {

std::size_t record_target_layers(ConfigReader& reader, const JsonValue& ids, LayerIds meaning) {
  const std::int64_t shift = meaning == LayerIds::kOutputs ? 1 : 0;
  std::vector<std::int64_t> layers;
  for (const JsonValue& id : ids.elements()) {
    // The output of layer -1 is the embedding.
    const bool is_embedding = shift == 1 && id.real() == -1;
    layers.push_back(is_embedding ? 0 : static_cast<std::int64_t>(size_or_zero_at(id)) + shift);
  }
  if (layers.empty()) {
    ids.reject("the target's layers that the drafter reads");
  }
  reader.model.metadata.set_integers(reader.key("target_layers"), layers);
  return layers.size();
}

}  // namespace cairn
