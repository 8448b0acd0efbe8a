#pragma once

#include "cli/flags.h"

namespace cairn {

// llama.cpp's flags that Cairn has no setting for, hidden from --help. One that would change no
// answer is accepted. One that asks for something Cairn lacks is refused by name.
void add_foreign_model_flags(Flags& flags);
void add_foreign_draft_flags(Flags& flags);
void add_foreign_generation_flags(Flags& flags);
void add_foreign_server_flags(Flags& flags);

}  // namespace cairn
