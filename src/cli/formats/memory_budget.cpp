#include "memory_budget.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>
#include <vector>

#include "common/cgroups.hpp"
#include "errors.hpp"

namespace tessera::cli::formats {
namespace {

// Sizes up to here are exact as doubles.
constexpr std::uint64_t unlimited = std::uint64_t{1} << 53;

std::uint64_t remainder(std::uint64_t whole, std::uint64_t part) {
  return whole - std::min(whole, part);
}

std::uint64_t used_in(const MemoryGroup& group) {
  const auto read = [&](const char* file, const std::string& key = "") {
    return number_in_file(group.folder + file, key).value_or(0);
  };
  // The page cache counts as used, but is given up on demand.
  const std::string prefix = group.unified ? "" : "total_";
  return remainder(read(group.unified ? "/memory.current" : "/memory.usage_in_bytes"),
                   read("/memory.stat", prefix + "active_file") +
                       read("/memory.stat", prefix + "inactive_file"));
}

std::uint64_t left_under_limit(const std::string& root, int resource, std::string_view usage) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return unlimited;
  return remainder(limit.rlim_cur,
                   number_in_file(root + "/proc/self/status", usage).value_or(0) * 1024);
}

}  // namespace

GroupLimit tightest_group(const std::string& root) {
  std::vector<GroupLimit> limits{{"", unlimited}};
  for (const MemoryGroup& group : limiting_groups(root))
    limits.push_back({group.folder, remainder(group.limit, used_in(group))});
  return std::ranges::min(limits, {}, &GroupLimit::left);
}

MemoryBudget::MemoryBudget(std::uint64_t bytes, std::string bound)
    : left_(std::make_shared<std::atomic<std::uint64_t>>(std::min(bytes, unlimited))),
      bound_(std::move(bound)) {}

MemoryBudget MemoryBudget::of_this_process(const std::string& root) {
  const std::string meminfo = root + "/proc/meminfo";
  const std::uint64_t free_kib =
      number_in_file(meminfo, "MemAvailable:").value_or(unlimited / 1024) +
      number_in_file(meminfo, "SwapFree:").value_or(0);
  const std::array<std::pair<std::uint64_t, std::string_view>, 4> bounds{{
      {free_kib * 1024, "free on this machine"},
      {tightest_group(root).left, "left under the control group's limit"},
      {left_under_limit(root, RLIMIT_AS, "VmSize:"), "left under `ulimit -v`"},
      {left_under_limit(root, RLIMIT_DATA, "VmData:"), "left under `ulimit -d`"},
  }};
  const auto& [bytes, bound] = *std::min_element(bounds.begin(), bounds.end());
  return MemoryBudget(bytes, std::string(bound));
}

void MemoryBudget::require(double bytes, std::string_view what) const {
  if (bytes <= static_cast<double>(left())) return;
  throw InputError(fmt::format("{} needs {} of memory, but only {} is {}", what,
                               size_in_words(bytes), size_in_words(static_cast<double>(left())),
                               bound_));
}

std::shared_ptr<char> MemoryBudget::allocate(double bytes, std::string_view what) const {
  require(bytes, what);
  const auto size = static_cast<std::size_t>(bytes);
  // calloc leaves large blocks untouched, so the zeros of a sparse file cost no time.
  void* const block = std::calloc(std::max<std::size_t>(size, 1), 1);
  if (block == nullptr) {
    throw InputError(
        fmt::format("{} needs {} of memory, which the system refuses", what, size_in_words(bytes)));
  }
  *left_ -= size;
  return {static_cast<char*>(block), [left = left_, size](char* memory) {
            std::free(memory);
            *left += size;
          }};
}

std::string size_in_words(double bytes) {
  if (bytes < 1024) return fmt::format("{} bytes", bytes);
  double scaled = bytes;
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}) {
    scaled /= 1024;
    if (scaled < 1024) return fmt::format("{:.1f} {}", scaled, unit);
  }
  return fmt::format("{:.2g} bytes", bytes);
}

}  // namespace tessera::cli::formats
