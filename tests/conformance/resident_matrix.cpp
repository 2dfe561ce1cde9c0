#include "resident_matrix.hpp"

namespace conformance {

ResidentMatrix::ResidentMatrix(const Fixture& fixture, tessera_type type, std::int64_t rows,
                               std::int64_t columns, tessera_layout layout)
    : type_(type),
      layout_(layout),
      rows_(rows),
      columns_(columns),
      handle_(nullptr, tessera_matrix_destroy) {
  tessera_matrix* handle = nullptr;
  require_ok(tessera_matrix_create(fixture.handle(), type, layout, rows, columns, &handle));
  handle_.reset(handle);
}

ResidentMatrix::ResidentMatrix(const Fixture& fixture, tessera_type type, const Dense& values,
                               tessera_layout layout)
    : ResidentMatrix(fixture, type, values.rows, values.columns, layout) {
  write(values);
}

template <class Use>
void ResidentMatrix::mapped(tessera_access access, Use use) const {
  void* data = nullptr;
  std::int64_t stride = 0;
  require_ok(tessera_matrix_map(*this, access, &data, &stride));
  use(data, [&](std::int64_t i, std::int64_t j) {
    return layout_ == TESSERA_ROW_MAJOR ? i * stride + j : i + j * stride;
  });
  require_ok(tessera_matrix_unmap(*this));
}

Dense ResidentMatrix::read() const {
  Dense values(0, 0);
  mapped(TESSERA_READ, [&](void* data, auto index) {
    values = tabulate(rows_, columns_,
                      [&](auto i, auto j) { return load_element(type_, data, index(i, j)); });
  });
  return values;
}

void ResidentMatrix::write(const Dense& values) const {
  mapped(TESSERA_WRITE, [&](void* data, auto index) {
    for (std::int64_t j = 0; j < columns_; ++j) {
      for (std::int64_t i = 0; i < rows_; ++i)
        store_element(type_, data, index(i, j), values(i, j));
    }
  });
}

void ResidentMatrix::change(std::int64_t row, std::int64_t column, Complex value) const {
  mapped(TESSERA_READ_WRITE,
         [&](void* data, auto index) { store_element(type_, data, index(row, column), value); });
}

doctest::String message_of(tessera_status found, tessera_status wanted) {
  return found == wanted ? tessera_last_error() : "(another status)";
}

}  // namespace conformance
