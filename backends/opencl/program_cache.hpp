// Compiling programs, and keeping their binaries on disk.
#pragma once

#include <string>
#include <string_view>

#include "backends/opencl/bindings.hpp"
#include "sys/files.hpp"

namespace tessera::opencl {

// Throws with the compiler's log.
cl::Program compile_program(const cl::Context& context, const cl::Device& device,
                            std::string_view source, const std::string& options);

// A null program if there is no sound entry, or the driver refuses it.
cl::Program load_program(const cl::Context& context, const cl::Device& device,
                         const std::string& options, const CacheFolder& cache,
                         const std::string& key);

void store_program(const cl::Program& program, const CacheFolder& cache, const std::string& key);

}  // namespace tessera::opencl
