// One seeded machine of 2 to 8 devices, against the yardstick and against itself with one fewer.
#pragma once

#include "best_partition.hpp"

namespace tessera::sim {

struct Verdict {
  double over_best = 0;   // its time over that of the best static partition
  double over_fewer = 0;  // its time over its time without one of its devices
  bool at_the_ridge_point = false;
};

inline Verdict judge(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const std::vector<Gpu> gpus = random_gpus(random, 2 + seed % 7);
  const Index n = std::array{32768, 32768, 40000, 65536}[seed % 4];
  std::vector<DeviceModel> devices = machine_of(gpus);
  const Result all = simulate(devices, shape(n, n, n));
  devices.erase(devices.begin() + static_cast<Index>(random() % devices.size()));
  return {all.seconds / best_partition_seconds(gpus, n, n, n),
          all.seconds / simulate(devices, shape(n, n, n)).seconds, all.at_the_ridge_point()};
}

}  // namespace tessera::sim
