// A matrix that an engine allocated, and the rules for who may use it when.
#pragma once

#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "api/statistics.hpp"
#include "core/device.hpp"
#include "core/host_memory.hpp"

namespace tessera {

class OwnedMatrix {
 public:
  // The device memory that holds it, if any does.
  struct Home {
    std::unique_ptr<SharedBuffer> buffer;
    const Device* device = nullptr;
    DeviceTotals* totals = nullptr;
  };

  // Throws if the sizes are negative or their product is out of range.
  static Index bytes_for(Type type, Index rows, Index columns);

  OwnedMatrix(Type type, Index rows, Index columns, bool row_major, Home home);
  OwnedMatrix(const OwnedMatrix&) = delete;
  OwnedMatrix& operator=(const OwnedMatrix&) = delete;
  ~OwnedMatrix();

  [[nodiscard]] Matrix view() const;

  Matrix map(bool writing);
  void unmap();

 private:
  friend class MatrixUse;

  [[nodiscard]] bool changes_hands() const { return home_.buffer && !home_.buffer->coherent(); }
  void hand_over(bool to_device, bool writing);

  Type type_;
  Index rows_;  // as stored
  Index columns_;
  bool row_major_;
  Home home_;
  HostMemory host_memory_;
  std::shared_mutex mutex_;
  bool mapped_ = false;
};

// The matrices of one call, locked for as long as it lasts.
class MatrixUse {
 public:
  // A call in the caller's own memory.
  MatrixUse() = default;
  // Throws if one is mapped.
  MatrixUse(OwnedMatrix& a, OwnedMatrix& b, OwnedMatrix& c);

  // The product as `device` would see it working alone, or with null as several would: memory that
  // is not coherent serves either its device or the host, never both.
  [[nodiscard]] Product as_seen(Product product, const Device* device) const;
  // Whether some matrix is reachable only by a device that works alone.
  [[nodiscard]] bool favours(const Device& device) const;
  // Hands each matrix to the side that `product`, from `as_seen`, expects it on.
  void arrange(const Product& product) const;

 private:
  std::vector<OwnedMatrix*> matrices_;
  OwnedMatrix* result_ = nullptr;
  std::vector<std::shared_lock<std::shared_mutex>> shared_locks_;
  std::vector<std::unique_lock<std::shared_mutex>> sole_locks_;
};

}  // namespace tessera
