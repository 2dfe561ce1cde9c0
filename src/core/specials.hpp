// Infinities and NaNs, and the flags that follow from them.
//
// OpenCL has no flags. But an overflow or an invalid operation leaves a result that is not finite,
// so the flags can be worked out from what a result has and its inputs lack.
#pragma once

#include <cstdint>

namespace tessera {

class ThreadPool;
struct Matrix;
struct Product;
enum class Type : std::uint8_t;

// What some numbers have that is not finite, as a set of these bits.
using Specials = unsigned;
inline constexpr Specials has_infinity = 1;
inline constexpr Specials has_nan = 2;
inline constexpr Specials has_signalling_nan = 4;
// Of inputs only: an infinity may come from a division, and not from an overflow.
inline constexpr Specials has_zero_divisor = 8;

// What a write to C has met.
struct SpecialsMet {
  Specials before = 0;  // in the old elements, if the result depends on those
  Specials after = 0;

  SpecialsMet& operator|=(SpecialsMet other) {
    before |= other.before;
    after |= other.after;
    return *this;
  }
};

bool depends_on_old_c(const Product& product);

// While all is finite, these run as fast as the memory gives the elements.
Specials specials_in(Type type, const void* elements, std::int64_t count);
Specials specials_in(const Matrix& view);
Specials specials_in(const Matrix& view, ThreadPool& pool);
Specials specials_on_diagonal(const Matrix& view);

// The flags that any computation has raised if it has made that result of those inputs.
int flags_between(Specials inputs, Specials result);

// Those of a finished product. It reads no matrix unless `met.after` has something.
int flags_of(const Product& product, SpecialsMet met);

}  // namespace tessera
