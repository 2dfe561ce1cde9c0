// Mends a plan while it runs: whether a device that has run out of work should take another's.
#pragma once

#include <optional>

#include "plan/tiling.hpp"
#include "runtime/directory.hpp"

namespace tessera {

// `chain` has not started, and its owner would end it in `owner_seconds`. Returns it as a share for
// `taker`, which is busy for `taker_seconds` more, if that would end it clearly sooner, counting
// the bytes that its directory lacks. A pure function.
std::optional<Share> place_chain(const Product& product, const Share& chain, double owner_seconds,
                                 const Worker& taker, const Directory& directory,
                                 double taker_seconds);

}  // namespace tessera
