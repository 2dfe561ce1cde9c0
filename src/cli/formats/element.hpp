// The element types that matrix files hold.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "common/types.hpp"

namespace tessera::cli::formats {

enum class Element {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
  c64,
  c128
};

enum class Field { integer, real, complex };

struct ElementInfo {
  Element element;
  std::string_view name;
  std::size_t size;
  Field field;
  std::string_view npy;          // without the byte order; empty if the format lacks the type
  std::string_view safetensors;  // likewise
  Type type = Type::f64;         // that stands for it in the engine
};

inline constexpr std::array<ElementInfo, 15> elements{{
    {Element::boolean, "bool", 1, Field::integer, "b1", "BOOL"},
    {Element::i8, "i8", 1, Field::integer, "i1", "I8"},
    {Element::i16, "i16", 2, Field::integer, "i2", "I16"},
    {Element::i32, "i32", 4, Field::integer, "i4", "I32"},
    {Element::i64, "i64", 8, Field::integer, "i8", "I64"},
    {Element::u8, "u8", 1, Field::integer, "u1", "U8"},
    {Element::u16, "u16", 2, Field::integer, "u2", "U16"},
    {Element::u32, "u32", 4, Field::integer, "u4", "U32"},
    {Element::u64, "u64", 8, Field::integer, "u8", "U64"},
    {Element::f16, "f16", 2, Field::real, "f2", "F16", Type::f16},
    {Element::bf16, "bf16", 2, Field::real, "", "BF16", Type::bf16},
    {Element::f32, "f32", 4, Field::real, "f4", "F32", Type::f32},
    {Element::f64, "f64", 8, Field::real, "f8", "F64", Type::f64},
    {Element::c64, "c64", 8, Field::complex, "c8", "C64", Type::c64},
    {Element::c128, "c128", 16, Field::complex, "c16", "", Type::c128},
}};
static_assert(has_row_for_each(elements, &ElementInfo::element, Element::c128));

constexpr const ElementInfo& info(Element element) {
  return elements[static_cast<std::size_t>(element)];
}

// The row whose `column` says `name`, or null.
constexpr const ElementInfo* find_element(std::string_view ElementInfo::* column,
                                          std::string_view name) {
  for (const ElementInfo& row : elements) {
    if (!name.empty() && row.*column == name) return &row;
  }
  return nullptr;
}

// The real numbers in an element.
constexpr int parts(Element element) { return info(element).field == Field::complex ? 2 : 1; }

// The size of one real number in an element, which is the unit of byte order and alignment.
constexpr std::size_t part_size(Element element) { return info(element).size / parts(element); }

constexpr tessera_type engine_type(Element element) { return c_type(info(element).type); }
constexpr bool is_16_bit(Element element) { return is_half(info(element).type); }
constexpr double epsilon_of(Element element) { return row_of(info(element).type).epsilon; }

// The type in which two types meet: as in NumPy, but at least f32, and integers count as f64.
constexpr Element promote(Element a, Element b) {
  const bool wide = needs_fp64(info(a).type) || needs_fp64(info(b).type);
  if (info(a).field == Field::complex || info(b).field == Field::complex) {
    return wide ? Element::c128 : Element::c64;
  }
  return wide ? Element::f64 : Element::f32;
}

}  // namespace tessera::cli::formats
