// The `tiled` family, which serves in the first design that its kernel's own limits allow.
#pragma once

#include <deque>
#include <vector>

#include "backends/opencl/gemm_launcher.hpp"

namespace tessera::opencl {

class TiledKernels final : public Kernels {
 public:
  TiledKernels(Context& context, const std::vector<Design>& designs) {
    for (const Design& design : designs) launchers_.emplace_back(context, design);
  }

  [[nodiscard]] Index scratch_bytes(const Box& box) const override {
    return most_scratch_bytes(launchers_, box);
  }

  void multiply(cl::CommandQueue& queue, const Launch& launch) override {
    launcher_for(launch).multiply(queue, launch);
  }

  // Each pair of transposes has a program, with limits of its own. If none fits, the last says why.
  GemmLauncher& launcher_for(const Launch& launch) {
    return *std::find_if(launchers_.begin(), launchers_.end() - 1,
                         [&](GemmLauncher& launcher) { return launcher.fits(launch); });
  }

 private:
  std::deque<GemmLauncher> launchers_;
};

}  // namespace tessera::opencl
