// The engine, which joins everything else. Its calls are thread-safe.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "api/fleet.hpp"
#include "api/owned_matrix.hpp"
#include "api/process.hpp"
#include "runtime/plan.hpp"

namespace tessera {

class Engine {
 public:
  explicit Engine(Configuration configuration);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  void multiply(const Product& product, const MatrixUse& matrices = {});
  std::unique_ptr<OwnedMatrix> allocate(Type type, Index rows, Index columns, bool row_major);

  void set_progress(Progress progress);
  std::string describe();
  [[nodiscard]] std::string stats() const;
  // Writes the stats file, if there is one.
  void finish();

 private:
  Fleet& fleet();
  bool stays_on_host(const Product& product);
  bool run(Product product, const MatrixUse& matrices);
  Plan make_plan(Product& product, std::span<const Worker> workers,
                 const MatrixUse& matrices) const;
  void run_on_host(const Product& product);
  void report(const std::string& stage, double fraction);

  Configuration configuration_;
  PerType<RoutineTotals> routines_;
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
