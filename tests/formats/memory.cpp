#include "checks.hpp"

namespace tessera::cli::formats {
namespace {

constexpr std::uint64_t mebibyte = 1 << 20;

TEST_CASE("a budget counts what is alive, whether or not it was touched") {
  const MemoryBudget budget(1000);
  auto first = budget.allocate(600, "A");
  CHECK_THROWS_WITH_AS((void)budget.allocate(600, "B"),
                       "B needs 600 bytes of memory, but only 400 bytes is allowed", InputError);
  first.reset();
  CHECK(budget.left() == 1000);
}

TEST_CASE("the process's budget is the tightest of the machine's and the control groups'") {
  ScratchFolder root;
  root.put("proc/meminfo", "MemTotal: 999999 kB\nMemAvailable: 102400 kB\nSwapFree: 1024 kB\n");
  const auto left = [&] { return MemoryBudget::of_this_process(root.path()).left(); };
  CHECK(left() == 101 * mebibyte);

  SUBCASE("version 2, where an ancestor has the limit and page cache counts as free") {
    root.put("proc/self/cgroup", "0::/a/b\n");
    root.put("sys/fs/cgroup/a/b/memory.max", "max\n");
    root.put("sys/fs/cgroup/a/memory.max", std::to_string(50 * mebibyte));
    root.put("sys/fs/cgroup/a/memory.current", std::to_string(30 * mebibyte));
    root.put("sys/fs/cgroup/a/memory.stat", "anon 7\ninactive_file 1048576\nactive_file 2097152\n");
    CHECK(left() == 23 * mebibyte);
  }
  SUBCASE("version 1, in a container that sees its group at the root") {
    root.put("proc/self/cgroup", "5:cpu:/x\n4:memory:/docker/1\n0::/\n");
    root.put("sys/fs/cgroup/memory/memory.limit_in_bytes", std::to_string(8 * mebibyte));
    CHECK(left() == 8 * mebibyte);
    root.put("sys/fs/cgroup/memory/memory.usage_in_bytes", std::to_string(9 * mebibyte));
    CHECK(left() == 0);
  }
}

}  // namespace
}  // namespace tessera::cli::formats
