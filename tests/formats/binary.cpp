#include "formats/binary.hpp"

#include "checks.hpp"

namespace tessera::cli::formats {
namespace {

using namespace std::string_literals;

std::string npy(const std::string& header, const std::string& data) {
  return "\x93NUMPY\x02\0"s + to_little_endian(header.size(), 4) + header + data;
}

std::string npy(const std::string& descr, const std::string& shape, const std::string& data) {
  return npy("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}", data);
}

std::string safetensors(const std::string& header, const std::string& data) {
  return to_little_endian(header.size(), 8) + header + data;
}

std::string tensor(const std::string& dtype, const std::string& shape, const std::string& offsets) {
  return safetensors(R"({"w":{"dtype":")" + dtype + R"(","shape":)" + shape +
                         R"(,"data_offsets":)" + offsets + "}}",
                     "\x80\x3f\x40\xc0");
}

TEST_CASE("npy: headers as other writers spell them") {
  CHECK(outcome(npy(R"({"shape":(2L,2L),"fortran_order":True,"descr":"u1",})", "\1\2\3\4"),
                Format::npy) == "1 3|2 4");
  CHECK(outcome(npy("'>i2'", "(2,)", "\xff\xfe\1\0"s), Format::npy) == "-2|256");
  CHECK(outcome(npy("'|b1'", "(1, 3)", "\0\1\7"s), Format::npy) == "0 1 1");
  CHECK(outcome(npy("'>c8'", "(1,)", "\x3f\x80\0\0\xc0\0\0\0"s), Format::npy) == "1 -2");
}

TEST_CASE("npy: damaged and lying headers") {
  const auto check = [](const std::string& file, const std::string& part) {
    check_says(outcome(file, Format::npy), part);
  };
  check(npy("'<f8'", "(100000, 100000)", "x"), "80000000000 bytes, but 1 follow");
  check(npy("'<f8'", "(4294967296, 4294967296)", ""), "cut short");
  check(npy("'<f8'", "(99999999999999999999,)", ""), "expected a size");
  check(npy("'<f8'", "(-1,)", ""), "expected a size");
  check(npy("'<f8'", "(" + repeated("1,", 100'000) + ")", ""), "damaged");
  check(npy("'|u1'", "(1,)", "xy"), "save one array to a file");
  check(npy("''", "(1,)", "x"), "no numbers of a known type");
  check(npy("{'descr': '<f8', 'shape': ()}", ""), "lacks 'fortran_order'");
  check("\x93NUMPY\x02\0\xff\xff\xff\xff{"s, "claims a header of 4294967295 bytes");
  check("\x93NUMPY\x04\0\0\0\0\0"s, "version 4.0");
}

TEST_CASE("a binary file that is cut anywhere is refused") {
  const Dense matrix = parse("1,2\n3,4\n", Format::csv);
  for (const Format format : {Format::npy, Format::safetensors}) {
    const std::string whole = written(matrix, format);
    for (std::size_t size = 0; size < whole.size(); ++size) {
      CHECK_THROWS_AS(parse(whole.substr(0, size), format), InputError);
    }
  }
}

TEST_CASE("safetensors: types, and damaged and lying headers") {
  const auto read = [](const std::string& file) { return outcome(file, Format::safetensors, "w"); };
  CHECK(read(tensor("BF16", "[1,2]", "[0,4]")) == "1 -3");
  CHECK(read(tensor("I8", "[2]", "[2,4]")) == "64|-64");
  check_says(read(tensor("F8_E4M3", "[4]", "[0,4]")), "type 'F8_E4M3'");
  check_says(read(tensor("F32", "[2]", "[0,8]")), "cut short");
  check_says(read(tensor("F32", "[4294967296,4294967296]", "[0,0]")), "but gives it 0");
  check_says(read(tensor("F32", "[-1]", "[0,4]")), "damaged");
  check_says(read(tensor("F32", "[1]", "[4,0]")), "damaged");
  check_says(read(tensor("F32", "[1,1,1]", "[0,4]")), "is 3-D, of shape (1, 1, 1)");
  check_says(read(safetensors("{}", "")), "no tensors");
  check_says(read(safetensors("{\"w\":", "")), "not valid JSON");
  check_says(read(safetensors("{\"w\":" + repeated("[", 50'000) + repeated("]", 50'000) + "}", "")),
             "damaged");
  check_says(read(to_little_endian(~std::uint64_t{0}, 8) + "{}"), "claims a header");
}

TEST_CASE("safetensors: the header's length is never taken for a signature") {
  // Those of gzip, without and with its method, and of UTF-16.
  for (const std::size_t length : {0x8b1f, 0x088b1f, 0xfeff}) {
    CAPTURE(length);
    std::string header = R"({"w":{"dtype":"I8","shape":[1,2],"data_offsets":[0,2]}})";
    header.resize(length, ' ');
    const std::string file = safetensors(header, "\1\2");
    CHECK(outcome(file, Format::safetensors) == "1 2");
    CHECK(outcome(gzipped(file), Format::safetensors) == "1 2");
    CHECK(shown(parse_matrix(source_of(file), {}, "", {}, small_budget()).matrix) == "1 2");

    ScratchFolder folder;
    const std::string path = folder.put("m.safetensors", file);
    Destination(path + ":v", small_budget()).write(parse("7", Format::csv), {});
    CHECK(shown(read_matrix(path + ":w", {}, small_budget()).matrix) == "1 2");
  }
}

TEST_CASE("every f16 widens exactly") {
  std::string data;
  for (unsigned bits = 0; bits < 65536; ++bits) data += to_little_endian(bits, 2);
  const Dense wide = as_type(parse(npy("'<f2'", "(65536,)", data), Format::npy), Element::f32,
                             small_budget(), "m");
  int wrong = 0;
  for (int bits = 0; bits < 65536; ++bits) {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    const double magnitude = exponent == 0    ? std::ldexp(fraction, -24)
                             : exponent != 31 ? std::ldexp(1024 + fraction, exponent - 25)
                                              : HUGE_VAL;
    const float value = wide.values<float>()[bits];
    const bool right = exponent == 31 && fraction != 0
                           ? std::isnan(value)
                           : std::abs(value) == magnitude && std::signbit(value) == (bits >= 32768);
    wrong += right ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a file of the right type is used in place, in either order") {
  const MemoryBudget nothing(0);
  ScratchFolder folder;
  for (const Order order : {Order::row_major, Order::column_major}) {
    const Dense matrix =
        convert(parse("1,2,3\n4,5,6\n", Format::csv), Element::f32, order, small_budget(), "m")
            .matrix();
    const Dense mapped =
        read_matrix(folder.put("m.npy", written(matrix, Format::npy)), {}, nothing).matrix;
    CHECK(mapped.order == order);
    CHECK(as_type(mapped, Element::f32, nothing, "m").data == mapped.data);
    CHECK(shown(mapped) == "1 2 3|4 5 6");
  }
}

TEST_CASE("unaligned data is copied") {
  const Source source = source_of(npy("'<f4'", "(1,)", "\0\0\x80\x3f"s));
  const Dense raw = read_npy(source);
  REQUIRE(reinterpret_cast<std::uintptr_t>(raw.data.get()) % 4 != 0);
  const Dense usable = as_type(raw, Element::f32, small_budget(), "m");
  CHECK(usable.data != raw.data);
  CHECK(*usable.values<float>() == 1);
}

TEST_CASE("types promote as in NumPy, to at least f32, with integers as f64") {
  CHECK(promote(Element::f16, Element::bf16) == Element::f32);
  CHECK(promote(Element::f32, Element::f64) == Element::f64);
  CHECK(promote(Element::i8, Element::f32) == Element::f64);
  CHECK(promote(Element::c64, Element::f32) == Element::c64);
  CHECK(promote(Element::c64, Element::f64) == Element::c128);
}

}  // namespace
}  // namespace tessera::cli::formats
