// The products that a design of GEMM must get right on a device before its matrix cores serve.
#pragma once

#include "backends/opencl/gemm_launcher.hpp"

namespace tessera::opencl {

// Throws a Failure that names the first wrong element, or the driver's error.
void test_gemm(Context& context, GemmLauncher& launcher);

}  // namespace tessera::opencl
