#pragma once

#include "models/decoder.h"

namespace cairn {

// Each adds its layers to `decoder`. A new one needs a file and a line in registry.cc.
void record_llama(Decoder& decoder);
void record_qwen2(Decoder& decoder);
void record_qwen3(Decoder& decoder);
void record_qwen35(Decoder& decoder);

}  // namespace cairn
