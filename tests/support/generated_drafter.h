#pragma once

#include <ggml.h>

#include <string_view>

#include "support/editable_model.h"

namespace cairn {

// A drafter with random weights for `target`, whose new matrices have `type`. The shapes are:
//
//   mtp              all of a Qwen3.5 target, with a head
//   mtp-sidecar      that head alone
//   assistant        for a Gemma 4 target
//   eagle3           with a part of the vocabulary
//   eagle3-normed    with its own width and embedding, and both optional norms
//   dflash
//   dflash-windows   its first layer has a window, and it taps the target's last layer
//   dflash2          with scaled embeddings and capped logits
//   dspark
//   dspark-reduced   with a part of the vocabulary, an idle anchor and no confidence head
EditableModel generated_drafter(std::string_view shape, const ModelFile& target,
                                ggml_type type = GGML_TYPE_F32);

}  // namespace cairn
