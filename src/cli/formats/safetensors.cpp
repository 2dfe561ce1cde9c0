#include "safetensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <numeric>
#include <stdexcept>

#include "binary.hpp"
#include "characters.hpp"
#include "errors.hpp"
#include "member_name.hpp"

namespace tessera::cli::formats {
namespace {

using Json = nlohmann::json;

constexpr std::string_view metadata_key = "__metadata__";
constexpr std::size_t length_size = 8;

struct Tensor {
  std::string name;
  std::string dtype;
  std::vector<std::int64_t> extents;
  std::string_view bytes;
};

struct Contents {
  std::vector<Tensor> tensors;  // sorted by name
  Json metadata = Json::object();
};

std::optional<std::vector<std::int64_t>> counts_in(const Json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  std::vector<std::int64_t> counts;
  for (const Json& item : *list) {
    const auto* count = item.is_number_unsigned() ? item.get_ptr<const std::uint64_t*>() : nullptr;
    if (count == nullptr || *count > std::numeric_limits<std::int64_t>::max()) return std::nullopt;
    counts.push_back(static_cast<std::int64_t>(*count));
  }
  return counts;
}

Tensor parse_tensor(const std::string& name, const Json& entry, std::string_view data,
                    const Source& source) {
  const auto dtype = entry.find("dtype");
  const auto extents = counts_in(entry, "shape");
  const auto offsets = counts_in(entry, "data_offsets");
  if (dtype == entry.end() || !dtype->is_string() || !extents || !offsets || offsets->size() != 2 ||
      offsets->front() > offsets->back()) {
    source.fail(
        fmt::format("the header is damaged: tensor {} lacks a valid dtype, shape or "
                    "data_offsets",
                    excerpt(name, 200)));
  }
  const auto begin = static_cast<std::size_t>(offsets->front());
  const auto end = static_cast<std::size_t>(offsets->back());
  if (end > data.size()) {
    source.fail(
        fmt::format("the header claims that tensor {} ends at byte {} of the data, but "
                    "there are {}; the file is cut short",
                    excerpt(name, 200), end, data.size()));
  }
  return {name, dtype->get_ref<const std::string&>(), *extents, data.substr(begin, end - begin)};
}

Contents parse_contents(const Source& source, const MemoryBudget& budget) {
  if (!looks_like_safetensors(source.bytes)) {
    source.fail(
        fmt::format("not a safetensors file: it starts with {}", excerpt(source.bytes, 24)));
  }
  const std::uint64_t length = from_little_endian(source.bytes.substr(0, length_size));
  if (length > source.bytes.size() - length_size) {
    source.fail(fmt::format("it claims a header of {} bytes, but has {} in all; it is cut short",
                            length, source.bytes.size()));
  }
  if (length > 100'000'000) {
    source.fail(fmt::format("its header of {} bytes passes the format's limit of 100 MB", length));
  }
  // The worst case of the parsed tree: a list for every byte.
  budget.require(80 * static_cast<double>(length), source.name + ": its header");

  const char* const text = source.bytes.data() + length_size;
  const Json header = Json::parse(text, text + length, nullptr, false);
  if (!header.is_object()) source.fail("the header is damaged: it is not valid JSON");
  Contents contents;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name != metadata_key) {
      contents.tensors.push_back(
          parse_tensor(name, entry, source.bytes.substr(length_size + length), source));
    } else if (entry.is_object()) {
      for (const auto& [key, value] : entry.get_ref<const Json::object_t&>()) {
        if (value.is_string()) contents.metadata[key] = value;  // the format has only strings here
      }
    }
  }
  return contents;
}

// What stays of the old file.
Contents contents_beside(const std::string& name, const Source* old, const MemoryBudget& budget) {
  if (name == metadata_key) {
    throw InputError(fmt::format("safetensors reserves the name {}; choose another", name));
  }
  if (old == nullptr) return {};
  Contents contents = parse_contents(*old, budget);
  std::erase_if(contents.tensors, [&](const Tensor& tensor) { return tensor.name == name; });
  std::size_t total = 0;
  for (const Tensor& tensor : contents.tensors) {
    total += tensor.bytes.size();
    if (total > old->bytes.size()) old->fail("the header is damaged: its tensors overlap");
  }
  return contents;
}

}  // namespace

bool looks_like_safetensors(std::string_view bytes) {
  return bytes.size() > length_size && bytes[length_size] == '{';
}

Dense read_safetensors(const Source& source, const std::string& name, const MemoryBudget& budget) {
  const Contents contents = parse_contents(source, budget);
  std::vector<std::string> names(contents.tensors.size());
  std::ranges::transform(contents.tensors, names.begin(), &Tensor::name);
  const Tensor& tensor = contents.tensors[choose_member(names, name, "tensor", source)];
  const std::string what = "tensor " + excerpt(tensor.name, 200);
  const ElementInfo* const type = find_element(&ElementInfo::safetensors, tensor.dtype);
  if (type == nullptr) {
    source.fail(
        fmt::format("{} has the type {}, which is not read; save it as F16, BF16, F32 or F64", what,
                    excerpt(tensor.dtype)));
  }
  const Shape shape = shape_of(tensor.extents, source, what);
  if (shape.bytes(type->element) != static_cast<double>(tensor.bytes.size())) {
    source.fail(fmt::format(
        "the header claims that {} is {} of {}, which is {} bytes, but gives it {}", what,
        shape.in_words(), type->name, shape.bytes(type->element), tensor.bytes.size()));
  }
  return {type->element, shape, Order::row_major,
          source.share(tensor.bytes.data() - source.bytes.data()), big_endian_host};
}

void check_safetensors_target(const std::string& name, const Source* old,
                              const MemoryBudget& budget) {
  contents_beside(name, old, budget);
}

void write_safetensors(const Dense& matrix, const std::string& name, const Source* old,
                       const MemoryBudget& budget, Sink& sink) {
  const ElementInfo& type = info(matrix.element);
  if (type.safetensors.empty()) {
    throw InputError(fmt::format("safetensors files cannot hold {}", type.name));
  }
  if (matrix.order != Order::row_major || matrix.swapped != big_endian_host) {
    throw std::invalid_argument("safetensors holds only little-endian, row-major data");
  }
  auto [tensors, metadata] = contents_beside(name, old, budget);
  tensors.push_back({name, std::string(type.safetensors), matrix.shape.extents(), matrix.bytes()});
  // The format allows no gaps, so only this order keeps every tensor aligned.
  std::sort(tensors.begin(), tensors.end(), [](const Tensor& a, const Tensor& b) {
    return std::gcd(a.bytes.size(), sizeof(double)) > std::gcd(b.bytes.size(), sizeof(double));
  });

  Json entries = Json::object();
  if (!metadata.empty()) entries[std::string(metadata_key)] = std::move(metadata);
  std::size_t offset = 0;
  for (const Tensor& tensor : tensors) {
    entries[tensor.name] = {{"dtype", tensor.dtype},
                            {"shape", tensor.extents},
                            {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
  }
  std::string header = entries.dump(-1, ' ', false, Json::error_handler_t::replace);
  header.append(63 - (length_size + header.size() - 1) % 64, ' ');
  sink.write(to_little_endian(header.size(), length_size));
  sink.write(header);
  for (const Tensor& tensor : tensors) sink.write(tensor.bytes);
}

}  // namespace tessera::cli::formats
