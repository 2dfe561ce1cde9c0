// `tessera tune`: searches the kernels of an engine's devices, or shows or removes what is stored.
#pragma once

#include <string>

#include "engine/engine.hpp"

namespace tessera {

// The request is {"action": "search" | "show" | "reset", "types": ["f32", ...], "seconds": LIMIT},
// and the reply is the document of docs/tuning.md. A kernel that fails is an entry, not an error.
std::string tune(const std::string& request, Engine& engine);

}  // namespace tessera
