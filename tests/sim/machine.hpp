// Made-up machines, and a product's virtual time on them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "engine/call_builder.hpp"
#include "plan/plan.hpp"
#include "runtime/simulator.hpp"

namespace tessera::sim {

struct Gpu {
  double rate;       // flop/s
  double bandwidth;  // bytes per second, each way; 0 for the host
};

// Like a real GPU, it needs large tiles to reach its rate, and every command has a latency.
inline DeviceModel device_of(Gpu gpu, Index budget = Index{1} << 40) {
  DeviceModel device;
  device.info.kind = gpu.bandwidth == 0 ? DeviceKind::host : DeviceKind::gpu;
  device.info.memory_bytes = device.info.max_allocation_bytes = device.budget = budget;
  const double bandwidth = gpu.bandwidth == 0 ? 1e10 : gpu.bandwidth;
  device.model.profiles = {
      {.family = Family::tiled,
       .launch_seconds = 1e-5,
       .rates = {{128, 0.1 * gpu.rate}, {512, 0.8 * gpu.rate}, {1024, gpu.rate}},
       .transfer_latency = 1e-5,
       .upload_bandwidth = bandwidth,
       .download_bandwidth = bandwidth}};
  return device;
}

inline std::vector<DeviceModel> machine_of(std::span<const Gpu> gpus) {
  std::vector<DeviceModel> devices;
  for (const Gpu gpu : gpus) devices.push_back(device_of(gpu));
  return devices;
}

// For f64, and without contention. If no device is the host, that is like the first.
inline Simulator simulator_of(
    std::span<const DeviceModel> devices, Observer observer = [](const Event&) {},
    Simulator::Effect effect = {}) {
  MachineModel machine{devices.front(), {devices.begin(), devices.end()}, false};
  machine.host.info.kind = DeviceKind::host;
  return {machine, Type::f64, false, std::move(observer), std::move(effect)};
}

// Returns the call when it has ended.
inline std::shared_ptr<Call> run_plan(Simulator& simulator, const Product& product,
                                      const Plan& plan) {
  const auto call = planned_call(plan.splits_k ? product.as_partial() : product, plan, {});
  simulator.run(call);
  return call;
}

// The same on every standard library, which its distributions are not.
inline double log_uniform(std::mt19937_64& random, double low, double high) {
  return low * std::pow(high / low, static_cast<double>(random() >> 11) * 0x1p-53);
}

// Speeds from 0.2 to 10 TFLOP/s, both ends included, on links of 1 to 16 GB/s.
inline std::vector<Gpu> random_gpus(std::mt19937_64& random, std::size_t count) {
  std::vector<Gpu> gpus;
  gpus.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    gpus.push_back({log_uniform(random, 2e11, 1e13), log_uniform(random, 1e9, 16e9)});
  }
  if (random() % 2 == 0) {
    gpus[0].rate = 1e13;
    gpus[1].rate = 2e11;
  }
  return gpus;
}

inline Product shape(Index m, Index n, Index k) {
  return {Matrix::borrow(nullptr, Type::f64, m, k, m), Matrix::borrow(nullptr, Type::f64, k, n, k),
          Matrix::borrow(nullptr, Type::f64, m, n, m)};
}

struct Result {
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

inline Result simulate(std::span<const DeviceModel> devices, const Product& product,
                       std::optional<Index> tile = std::nullopt) {
  Result result;
  result.flops.resize(devices.size());
  result.bytes_in.resize(devices.size());
  result.peak_bytes.resize(devices.size());
  result.lane_seconds.resize(devices.size());
  Simulator simulator = simulator_of(devices, [&](const Event& event) {
    result.lane_seconds[event.device][event.lane] += event.seconds;
    result.tasks += event.lane == lane_compute ? 1 : 0;
    result.flops[event.device] += event.flops;
    if (event.lane == lane_upload) result.bytes_in[event.device] += event.bytes;
    result.peak_bytes[event.device] = event.peak_bytes;
  });
  const Plan plan = plan_by_speed(product, simulator.workers(), tile);
  run_plan(simulator, product, plan);
  result.seconds = simulator.time();
  result.predicted = plan.seconds;
  return result;
}

}  // namespace tessera::sim
