// Made-up machines, and a product's virtual time on them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "ops/gemm.hpp"
#include "plan/plan.hpp"
#include "runtime/simulator.hpp"

namespace tessera::sim {

struct Gpu {
  double rate;       // flop/s
  double bandwidth;  // bytes per second, each way; 0 for the host
};

// Like a real GPU, it needs large tiles to reach its rate, and every command has a latency.
inline SimulatedDevice device_of(Gpu card, Index budget = Index{1} << 40) {
  SimulatedDevice device;
  device.info.kind = card.bandwidth == 0 ? DeviceKind::host : DeviceKind::gpu;
  device.info.memory_bytes = device.info.max_allocation_bytes = device.budget = budget;
  const double bandwidth = card.bandwidth == 0 ? 1e10 : card.bandwidth;
  device.actual = {.family = Family::tiled,
                   .launch_seconds = 1e-5,
                   .rates = {{128, 0.1 * card.rate}, {512, 0.8 * card.rate}, {1024, card.rate}},
                   .transfer_latency = 1e-5,
                   .upload_bandwidth = bandwidth,
                   .download_bandwidth = bandwidth};
  device.believed = device.actual;
  return device;
}

inline std::vector<SimulatedDevice> machine_of(std::span<const Gpu> cards) {
  std::vector<SimulatedDevice> devices;
  for (const Gpu card : cards) devices.push_back(device_of(card));
  return devices;
}

// The same on every standard library, which its distributions are not.
inline double log_uniform(std::mt19937_64& random, double low, double high) {
  return low * std::pow(high / low, static_cast<double>(random() >> 11) * 0x1p-53);
}

// Speeds from 0.2 to 10 TFLOP/s, both ends included, on links of 1 to 16 GB/s.
inline std::vector<Gpu> random_gpus(std::mt19937_64& random, std::size_t count) {
  std::vector<Gpu> cards;
  cards.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    cards.push_back({log_uniform(random, 2e11, 1e13), log_uniform(random, 1e9, 16e9)});
  }
  if (random() % 2 == 0) {
    cards[0].rate = 1e13;
    cards[1].rate = 2e11;
  }
  return cards;
}

inline Product shape(Index m, Index n, Index k) {
  return {Matrix::borrow(nullptr, Type::f64, m, k, m), Matrix::borrow(nullptr, Type::f64, k, n, k),
          Matrix::borrow(nullptr, Type::f64, m, n, m)};
}

struct Outcome {
  double seconds = 0;
  double predicted = 0;
  Index tasks = 0;
  std::vector<double> flops;
  std::vector<Index> bytes_in;
  std::vector<Index> peak_bytes;
  std::vector<std::array<double, lane_count>> lane_seconds;

  // Whether one device did most of the work, with its uploads taking about as long as its kernels.
  // Transfers cannot then be hidden; docs/performance.md has the argument.
  [[nodiscard]] bool at_the_ridge_point() const {
    const auto most = std::ranges::max_element(flops);
    const auto& lanes = lane_seconds[static_cast<std::size_t>(most - flops.begin())];
    const double ratio = lanes[lane_upload] / lanes[lane_compute];
    return 2 * *most > std::reduce(flops.begin(), flops.end()) && ratio > 0.9 && ratio < 1.25;
  }
};

inline Outcome simulate(std::span<const SimulatedDevice> devices, Product product,
                        std::optional<Index> tile = std::nullopt) {
  Outcome outcome;
  outcome.flops.resize(devices.size());
  outcome.bytes_in.resize(devices.size());
  outcome.peak_bytes.resize(devices.size());
  outcome.lane_seconds.resize(devices.size());
  Simulator simulator(devices, [&](const Event& event) {
    outcome.lane_seconds[event.device][event.lane] += event.seconds;
    outcome.tasks += event.lane == lane_compute ? 1 : 0;
    outcome.flops[event.device] += event.flops;
    if (event.lane == lane_upload) outcome.bytes_in[event.device] += event.bytes;
    outcome.peak_bytes[event.device] = event.peak_bytes;
  });
  const Plan plan = plan_by_speed(product, simulator.workers(product.type()), tile);
  if (plan.splits_k) product = product.as_partial();
  Gemm operation(product, devices.size());
  for (const Share& share : plan.shares) operation.add(share);
  Job job(product, operation);
  job.takers = plan.takers;
  outcome.seconds = simulator.run(std::array{&job});
  outcome.predicted = plan.seconds;
  return outcome;
}

}  // namespace tessera::sim
