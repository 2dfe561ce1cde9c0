#include "engine/calibration.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/clock.hpp"
#include "core/error.hpp"
#include "engine/test_product.hpp"

namespace tessera {
namespace {

// Cubes grow until one takes this long, by when a kernel has shown its rate.
constexpr double long_enough = 0.008;
constexpr Index largest_trial_edge = 4096;
constexpr Index link_edge = 1024;
constexpr int repeats = 3;
// Transfers are short and decide the memory mode, so one busy moment must not cover all the runs.
constexpr int link_repeats = 12;
constexpr double least_transfer_seconds = 1e-7;

// Runs the whole product, checks it, and returns the kernel's time.
double time_kernel(TestProduct& trial) {
  trial.start();
  double seconds = trial.time(lane_compute, role_c, 1);
  if (seconds < 10 * long_enough)
    seconds = std::min(seconds, trial.time(lane_compute, role_c, repeats));
  trial.check();
  return seconds;
}

void measure_link(Device& device, Type type, Index budget, Profile& profile) {
  TestProduct tiny(device, type, profile.family, {1, 1, 1});
  const double start = now();
  profile.launch_seconds = time_kernel(tiny);
  if (row_of(profile.family).is_foreign) profile.start_seconds = now() - start;
  profile.transfer_latency = tiny.time(lane_upload, role_a, repeats);
  if (device.info().memory == MemoryMode::host) {
    // Only the sums of a split k pass through a buffer here, and they are small.
    profile.upload_bandwidth = profile.download_bandwidth = 1e10;
    return;
  }
  // A device that sees the host's memory may pack with a kernel, and one that is an interpreter
  // would take minutes over a large tile, so this grows too.
  for (Index edge = link_edge / 16; edge <= link_edge; edge *= 4) {
    TestProduct tiles(device, type, profile.family, {edge, edge, edge});
    const double up = (tiles.time(lane_upload, role_a, link_repeats) +
                       tiles.time(lane_upload, role_b, link_repeats)) /
                      2;
    const double down = tiles.time(lane_download, role_c, link_repeats);
    const auto bandwidth = [&](double seconds, Type of) {
      const auto bytes = static_cast<double>(edge * edge * size_of(of));
      return bytes /
             std::max({seconds - profile.transfer_latency, seconds / 2, least_transfer_seconds});
    };
    profile.upload_bandwidth = bandwidth(up, type);
    profile.download_bandwidth = bandwidth(down, sum_of(type));
    if (up > long_enough || !TestProduct::fits(device, type, profile.family, 4 * edge, budget))
      break;
  }
}

Profile measure(Device& device, Type type, Family family, Index budget) {
  Profile profile;
  profile.family = family;
  measure_link(device, type, budget, profile);
  // Ragged in every direction, so that the check covers the edges.
  TestProduct ragged(device, type, family, {29, 11, 19});
  time_kernel(ragged);

  const DeviceInfo& info = device.info();
  for (Index edge = 32; edge <= largest_trial_edge; edge *= 2) {
    const Box box{{0, edge}, {0, edge}, {0, std::min(edge, info.max_depth)}};
    TestProduct cube(device, type, family, {edge, edge, box.depth.count});
    const double seconds = time_kernel(cube);
    const double rate = box.flops() / std::max(seconds - profile.launch_seconds, seconds / 4);
    // A larger cube is never really slower, so a lower figure is noise.
    profile.rates.push_back(
        {static_cast<double>(edge),
         profile.rates.empty() ? rate : std::max(rate, profile.rates.back().rate)});
    if (seconds - profile.launch_seconds > long_enough ||
        !TestProduct::fits(device, type, family, 2 * edge, budget))
      break;
  }
  return profile;
}

}  // namespace

Calibration calibrate(Device& device, Type type, std::optional<Family> family, Index budget,
                      Log log) {
  const DeviceInfo& info = device.info();
  Calibration result;
  for (const Family candidate : family ? std::vector{*family} : device.families(type)) {
    try {
      const Profile& profile =
          result.model.profiles.emplace_back(measure(device, type, candidate, budget));
      log(LogLevel::info,
          "device {}, {} mode, {} {}: {:.3g} GFLOP/s, {:.3g} GB/s in, {:.3g} GB/s out", info.id,
          name_of(device.info().memory), name_of(type), name_of(candidate),
          profile.best_rate() / 1e9, profile.upload_bandwidth / 1e9,
          profile.download_bandwidth / 1e9);
      // On a CPU the other families are made for GPUs, stay far below this, and take many seconds
      // to compile.
      if (info.nominal_rate[type] > 0 && profile.best_rate() > info.nominal_rate[type] / 4) break;
    } catch (const Failure& failure) {
      if (failure.fault() == Fault::host_memory) throw;
      const std::string error = fmt::format("its {} {} kernel failed: {}", name_of(type),
                                            name_of(candidate), failure.what());
      log(LogLevel::info, "device {}: {}", info.id, error);
      if (std::exchange(result.complete, false)) result.error = error;
    }
  }
  return result;
}

bool is_faster(const CostModel& first, const CostModel& second, const DeviceInfo& device,
               Type type) {
  const Profile& one = first.fastest();
  const Profile& other = second.fastest();
  // The kernel is the same in both modes. Its rates differ by noise, unless one mode leaves the
  // tiles in slower memory, which a CPU does not have.
  const double ratio = one.best_rate() / other.best_rate();
  if (!device.runs_on_host_cores() && (ratio > 2 || ratio < 0.5)) return ratio > 1;
  const auto transfers = [&](const Profile& profile) {
    const Index bytes = link_edge * link_edge * size_of(type);
    return 2 * profile.upload_seconds(bytes) + profile.download_seconds(bytes);
  };
  return transfers(one) < transfers(other);
}

}  // namespace tessera
