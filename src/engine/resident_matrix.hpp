// A resident matrix as its owner sees it, and the calls that are put together on such matrices.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/engine.hpp"
#include "engine/matrix_registry.hpp"

namespace tessera {

// What an LU leaves with its factors.
struct Pivots {
  std::shared_ptr<Lease> lease;
  std::shared_ptr<LapackInfo> info;
};

class ResidentMatrix {
 public:
  ResidentMatrix(std::shared_ptr<Engine> engine, Type type, Index rows, Index columns,
                 bool row_major);

  [[nodiscard]] const std::shared_ptr<Engine>& engine() const { return engine_; }
  [[nodiscard]] Grid grid() const { return lease_->grid().transpose(row_major_); }
  // In this process.
  std::shared_ptr<Lease> lease();

  Matrix map(bool reading, bool writing);
  void unmap();
  std::string describe();

  // What is not finite in it, or else in all that has gone into it since the host last saw it.
  [[nodiscard]] Specials specials() const { return specials_; }
  // A call on such inputs is to write it. Its flags are raised when the result is first read.
  void expect_result(Specials inputs) {
    specials_ = inputs;
    unread_ = true;
  }

  // Throws unless it holds the factors of an LU.
  Pivots pivots(const char* name);
  void set_pivots(Pivots pivots);
  std::vector<Pivot> read_pivots();

 private:
  // Of the home, while it is mapped. Returns what was known before.
  Specials look_at(const Store& store);

  std::shared_ptr<Engine> engine_;  // whose devices hold its tiles
  std::shared_ptr<Lease> lease_;
  bool row_major_;
  std::mutex pivots_mutex_;
  Pivots pivots_;
  std::atomic<Specials> specials_{0};
  std::atomic<bool> unread_{false};
  std::atomic<bool> mapped_to_write_{false};
};

// A call that has been submitted.
class Ticket {
 public:
  Ticket(std::shared_ptr<Engine> engine, std::shared_ptr<const Call> call, double flops);

  [[nodiscard]] bool is_done() const;
  // Waits, and returns LAPACK's `info`.
  [[nodiscard]] Index info() const;
  // Waits, and throws the call's error.
  void wait() const;
  void cancel() const;

 private:
  std::shared_ptr<Engine> engine_;
  MatrixRegistry& registry_;
  std::shared_ptr<const Call> call_;
  double flops_;
};

// One call while it is put together.
class Submission {
 public:
  explicit Submission(std::shared_ptr<Engine> engine);

  [[nodiscard]] MatrixRegistry& registry() const { return registry_; }
  [[nodiscard]] bool verifies() const { return engine_->configuration().verify; }
  [[nodiscard]] Call& call() const { return *call_; }

  // Each throws if the matrix is another engine's.
  Grid read(const std::shared_ptr<ResidentMatrix>& matrix, const char* name);
  Grid write(const std::shared_ptr<ResidentMatrix>& matrix, const char* name);
  Grid update(const std::shared_ptr<ResidentMatrix>& matrix, const char* name);  // does both
  // Of inputs that are not matrices.
  void note(Specials specials) { specials_ |= specials; }
  Grid use(const std::shared_ptr<Lease>& lease);
  // In the tiles of resident matrices, unless others are given. Each tile is to be written once.
  Grid temporary(Type type, Index rows, Index columns, Index tile_rows = 0, Index tile_columns = 0);
  // One that is rewritten, so that no part of the call can be repeated once it has ended.
  Grid workspace(Type type, Index rows, Index columns, Index tile_rows, Index tile_columns);

  void add(TileOperation part) { call_->parts.push_back(std::move(part)); }
  // With `verify`, what has been added so far, which cannot be checked, stays on the host.
  void keep_trustworthy();
  // The bytes of all that it has named so far.
  [[nodiscard]] Index bytes() const;
  // The statistics count it under that name.
  void count_as(Routine routine, Type type, double flops);

  // Throws if a matrix is mapped. `admit` runs under the runtime's lock.
  std::shared_ptr<Ticket> submit(const std::function<void(Flow&)>& admit = {});

 private:
  Grid take(const std::shared_ptr<ResidentMatrix>& matrix, const char* name);

  std::shared_ptr<Engine> engine_;
  MatrixRegistry& registry_;
  Cancellation cancellation_ = engine_->cancellation();
  std::shared_ptr<Call> call_ = std::make_shared<Call>();
  std::vector<std::shared_ptr<Lease>> leases_;
  std::vector<std::pair<const Store*, const char*>> names_;
  std::shared_ptr<ResidentMatrix> written_;
  Specials specials_ = 0;  // of its inputs
  double flops_ = 0;
};

}  // namespace tessera
