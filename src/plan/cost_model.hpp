// How long a device takes for kernels and transfers of one element type.
#pragma once

#include <vector>

#include "core/device.hpp"

namespace tessera {

// The flop/s of a cube with this edge, launch excluded.
struct RatePoint {
  double edge = 0;
  double rate = 0;
};

// One kernel family on one device in one memory mode. The family decides the form of its tiles, so
// the transfers are its own too.
struct Profile {
  Family family = Family::blas;
  double launch_seconds = 0;
  std::vector<RatePoint> rates;  // by rising edge; never empty
  double transfer_latency = 0;
  double upload_bandwidth = 1;  // bytes per second
  double download_bandwidth = 1;
  // Before the first kernel, of a family whose programs are not in the disk cache.
  double start_seconds = 0;

  [[nodiscard]] double rate(const Box& box) const;
  [[nodiscard]] double best_rate() const;
  [[nodiscard]] double kernel_seconds(const Box& box) const {
    return launch_seconds + box.flops() / rate(box);
  }
  [[nodiscard]] double upload_seconds(Index bytes) const {
    return bytes == 0 ? 0 : transfer_latency + static_cast<double>(bytes) / upload_bandwidth;
  }
  [[nodiscard]] double download_seconds(Index bytes) const {
    return bytes == 0 ? 0 : transfer_latency + static_cast<double>(bytes) / download_bandwidth;
  }
};

struct CostModel {
  std::vector<Profile> profiles;  // empty if no kernel works
  double correction = 1;          // of kernel times: what completions show over what was predicted
  std::array<bool, family_count> has_run{};  // in this engine

  // That of the fastest stands in for a family that has not been measured.
  [[nodiscard]] const Profile& profile(Family family) const;
  [[nodiscard]] const Profile& fastest() const;
  [[nodiscard]] double kernel_seconds(const Profile& profile, const Box& box) const {
    return correction * profile.kernel_seconds(box);
  }

  [[nodiscard]] double start_seconds(const Profile& profile) const {
    return has_run[static_cast<std::size_t>(profile.family)] ? 0 : profile.start_seconds;
  }

  // For a step that no plan has chosen one for.
  [[nodiscard]] Family family_for(const Step& step) const;
  // Of any kernel. Only those of GEMM rest on a measurement of their own.
  [[nodiscard]] double step_seconds(const DeviceInfo& device, Family family,
                                    const Step& step) const;

  // Learns from a kernel that has run.
  void observe(Family family, const Box& box, double seconds);
};

}  // namespace tessera
