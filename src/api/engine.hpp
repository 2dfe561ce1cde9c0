// The engine, which joins everything else. Its calls are thread-safe.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "api/fleet.hpp"
#include "api/owned_matrix.hpp"
#include "api/process.hpp"
#include "api/routing.hpp"

namespace tessera {

class Engine {
 public:
  explicit Engine(Configuration configuration);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // One call of a routine, as the products that it comes down to.
  void call(Routine routine, std::span<const Product> passes, const MatrixUse& matrices = {});

  // For a caller that has a BLAS of its own. Where these say no, they count the call.
  bool declines_at_once(Routine routine, Type type, double flops) noexcept;
  bool wants(Routine routine, Type type, double flops);

  std::unique_ptr<OwnedMatrix> allocate(Type type, Index rows, Index columns, bool row_major);

  void set_progress(Progress progress);
  std::string describe();
  [[nodiscard]] std::string stats() const;
  // Writes the stats file, if there is one.
  void finish();

 private:
  Fleet& fleet();
  [[nodiscard]] std::optional<Route> evident_route(Type type, double flops) const noexcept;
  Route route(Type type, double flops);
  void report(const std::string& stage, double fraction);

  Configuration configuration_;
  CallTotals calls_;
  std::atomic<double> flops_before_start_{0};
  PerReal<std::atomic<bool>> lacks_device_;
  DeviceTotals host_totals_;
  const Progress reporter_ = [this](const std::string& stage, double fraction) {
    report(stage, fraction);
  };

  std::mutex progress_mutex_;
  Progress progress_;

  std::mutex starting_;
  std::atomic<Fleet*> fleet_{nullptr};  // owned; null until a call needs the devices
  std::optional<ExitAction> stats_writer_;
};

}  // namespace tessera
