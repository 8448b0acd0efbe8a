#pragma once

#include "weights/convert/config_reader.h"

// Each fills in the reader's model, and gives it the function that maps its tensors.

namespace cairn {

void read_llama(ConfigReader& reader);
void read_qwen2(ConfigReader& reader);
void read_qwen3(ConfigReader& reader);
void read_qwen3_moe(ConfigReader& reader);
void read_qwen35(ConfigReader& reader);
void read_qwen35_moe(ConfigReader& reader);
void read_qwen4exp(ConfigReader& reader);
void read_gemma3(ConfigReader& reader);
void read_gemma4(ConfigReader& reader);
void read_gemma4_assistant(ConfigReader& reader);
void read_eagle3(ConfigReader& reader);
void read_dflash(ConfigReader& reader);
void read_dspark(ConfigReader& reader);

}  // namespace cairn
