#pragma once

#include <nlohmann/json_fwd.hpp>

namespace cairn {

struct Offload;

// Where a model runs, and what it reserves on each device.
nlohmann::ordered_json placement_json(const Offload& offload);

}  // namespace cairn
