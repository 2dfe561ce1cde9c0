// Work stealing, which mends a plan while it runs.
#pragma once

#include <optional>

#include "plan/tiling.hpp"

namespace tessera {

// Whether a device has a tile of A or B already, in the form that a family wants.
using Holds = FunctionRef<bool(const Matrix&, Role, Family)>;

// `chain` has not started, and its owner would end it in `owner_seconds`. Returns it as a share for
// `thief`, which is busy for `thief_seconds` more, if that would end it clearly sooner, uploads
// included.
std::optional<Share> steal_chain(const Product& product, const Share& chain, double owner_seconds,
                                 const Worker& thief, Holds holds, double thief_seconds);

}  // namespace tessera
