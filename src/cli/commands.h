#pragma once

#include "cli/flags.h"

namespace cairn {

// Each command lives in its own NAME_command.cc, and fails by throwing.
void run_serve(Arguments arguments);
void run_chat(Arguments arguments);
void run_bench(Arguments arguments);
void run_perplexity(Arguments arguments);
void run_tune(Arguments arguments);
void run_inspect(Arguments arguments);
void run_pull(Arguments arguments);
void run_models_list(Arguments arguments);
void run_models_rm(Arguments arguments);
void run_decide(Arguments arguments);
void run_calibrate(Arguments arguments);
void run_replay(Arguments arguments);
void run_completions(Arguments arguments);

}  // namespace cairn
