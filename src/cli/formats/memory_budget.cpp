#include "memory_budget.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <utility>
#include <vector>

#include "errors.hpp"

namespace tessera::cli::formats {
namespace {

// Sizes up to here are exact as doubles.
constexpr std::uint64_t unlimited = std::uint64_t{1} << 53;

// The number after the word `key` in a file, or without a key its first word.
std::optional<std::uint64_t> number_in(const std::string& path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word;) {
    if (word == key) break;
  }
  std::uint64_t number = 0;
  if (file >> number) return number;
  return std::nullopt;
}

std::uint64_t remainder(std::uint64_t whole, std::uint64_t part) {
  return whole - std::min(whole, part);
}

struct GroupFiles {
  const char* mount;
  const char* limit;
  const char* usage;
  std::array<const char*, 2> page_cache;  // counted as used, but given up on demand
};

constexpr GroupFiles version_1{"/sys/fs/cgroup/memory",
                               "/memory.limit_in_bytes",
                               "/memory.usage_in_bytes",
                               {"total_active_file", "total_inactive_file"}};
constexpr GroupFiles version_2{
    "/sys/fs/cgroup", "/memory.max", "/memory.current", {"active_file", "inactive_file"}};

// Every ancestor's limit binds. A container often sees only its own group, at the mount's root.
void add_limits(const std::string& root, const GroupFiles& files, std::string group,
                std::vector<GroupLimit>& limits) {
  for (;; group.resize(group.rfind('/'))) {
    const std::string folder = fmt::format("{}{}{}", root, files.mount, group);
    if (const auto limit = number_in(folder + files.limit)) {
      std::uint64_t used = number_in(folder + files.usage).value_or(0);
      for (const char* key : files.page_cache) {
        used = remainder(used, number_in(folder + "/memory.stat", key).value_or(0));
      }
      limits.push_back({folder, remainder(*limit, used)});
    }
    if (group.find('/') == std::string::npos) return;
  }
}

std::uint64_t left_under_limit(const std::string& root, int resource, std::string_view usage) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return unlimited;
  return remainder(limit.rlim_cur, number_in(root + "/proc/self/status", usage).value_or(0) * 1024);
}

}  // namespace

GroupLimit tightest_group(const std::string& root) {
  std::vector<GroupLimit> limits{{"", unlimited}};
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    if (controllers.empty()) {
      add_limits(root, version_2, group, limits);
    } else if (controllers.find("memory") != std::string::npos) {
      add_limits(root, version_1, group, limits);
    }
  }
  return std::ranges::min(limits, {}, &GroupLimit::left);
}

MemoryBudget::MemoryBudget(std::uint64_t bytes, std::string bound)
    : left_(std::make_shared<std::atomic<std::uint64_t>>(std::min(bytes, unlimited))),
      bound_(std::move(bound)) {}

MemoryBudget MemoryBudget::of_this_process(const std::string& root) {
  const std::string meminfo = root + "/proc/meminfo";
  const std::uint64_t free_kib = number_in(meminfo, "MemAvailable:").value_or(unlimited / 1024) +
                                 number_in(meminfo, "SwapFree:").value_or(0);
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
