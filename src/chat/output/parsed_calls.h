#pragma once

#include <memory>

#include "chat/output/output_format.h"
#include "engine/call_finder.h"

namespace cairn {

// Finds the calls that an OutputParser for `format` will find.
std::unique_ptr<CallFinder> make_call_finder(OutputFormat format, ToolChoice choice);

}  // namespace cairn
