// The host BLAS as a Device. It works on the matrices where they lie.
#pragma once

#include <memory>

#include "backends/host/blas_library.hpp"
#include "core/device.hpp"
#include "sys/thread_pool.hpp"

namespace tessera::host {

DeviceInfo describe(const Blas& blas);
inline DeviceInfo describe(std::string_view named_blas = {}) {
  return describe(find_blas(named_blas));
}

// What else wants the host's cores.
struct CoreSharers {
  bool cpu_device = false;  // an OpenCL device that works on them
  int gpus = 0;             // whose tiles they pack and write back
};

// Whether a BLAS with that many threads leaves too few cores for the GPUs' copies.
bool starves_gpus(int threads, int cores, int gpus);

std::unique_ptr<Device> open(ThreadPool& pool, CoreSharers core_sharers = {},
                             HostBlas blas = callers_blas());

}  // namespace tessera::host
