// The system BLAS as a Device. It works on the matrices where they lie.
#pragma once

#include <memory>

#include "core/crew.hpp"
#include "core/device.hpp"

namespace tessera::host {

DeviceInfo describe();

std::unique_ptr<Device> open(Crew& crew);

}  // namespace tessera::host
