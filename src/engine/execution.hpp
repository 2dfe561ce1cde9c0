// Carries one call's products to their end: plans them, runs them, and redoes what devices drop.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/cancellation.hpp"
#include "engine/device_set.hpp"
#include "engine/float_watch.hpp"
#include "plan/plan.hpp"
#include "telemetry/routing.hpp"

namespace tessera {

// Once a call has changed its output, nothing but a cancellation keeps it from ending: where
// memory, threads or the scheduler fail, the host does the rest, which takes no memory.
class Execution {
 public:
  // Without a device_set, the host does it all on the calling thread. `begun` says that an earlier
  // part of the call has changed its output.
  Execution(DeviceSet* device_set, const Configuration& configuration, DeviceTotals& host_totals,
            const Progress& progress, const Cancellation& cancellation, bool begun)
      : device_set_(device_set),
        configuration_(configuration),
        host_totals_(host_totals),
        progress_(progress),
        cancellation_(cancellation),
        begun_(begun) {}

  void run(Product product);

  [[nodiscard]] bool offloaded() const { return offloaded_; }
  // If it was not.
  [[nodiscard]] Route why_kept() const { return why_kept_; }

 private:
  bool run_in_parts(const Product& product, std::span<const Worker> workers);
  bool run_on_devices(Product& product, Written& written, FloatWatch& watch);
  std::optional<std::vector<Box>> run_plan(const Product& product, const Plan& plan,
                                           Written& written, FloatWatch& watch);
  void run_on_host(const Product& product, Written& written, FloatWatch& watch);

  DeviceSet* device_set_;
  const Configuration& configuration_;
  DeviceTotals& host_totals_;
  const Progress& progress_;
  const Cancellation& cancellation_;
  bool begun_;
  bool offloaded_ = false;
  Route why_kept_ = Route::host_faster;
};

// Counts it among the host's failures, and warns of the first.
void note_shortage(const Configuration& configuration, DeviceTotals& host_totals);

}  // namespace tessera
