// The kernels of a device that can be tuned, and the parameters that each is to use. It needs none
// of OpenCL's headers.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "backends/opencl/backend.hpp"

namespace tessera::opencl {

class Context;

// Each kernel once, though it may serve several of the types.
std::vector<Tunable> tunables(const FoundDevice& found, std::span<const Type> types,
                              const OpenOptions& open_options);

// Those on trial, or else the stored ones; empty for the default. An entry that cannot be used gets
// one warning in a process.
Parameters parameters_for(Context& context, Family family, Type type,
                          const OpenOptions& open_options);

// Such as "columns=8 depth=512".
std::string text_of(const Parameters& parameters);

}  // namespace tessera::opencl
