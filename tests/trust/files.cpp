// The cache's folders, under many processes and beside the drafts of others.
#include "sys/files.hpp"

#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <set>
#include <vector>

namespace tessera {
namespace {

namespace fs = std::filesystem;

struct ScratchCache {
  ScratchCache() { REQUIRE(mkdtemp(root.data()) != nullptr); }
  ~ScratchCache() { fs::remove_all(root); }

  [[nodiscard]] CacheFolder open() const { return {root, "entries", "txt", {LogLevel::off}}; }
  [[nodiscard]] fs::path folder() const { return root + "/entries"; }
  [[nodiscard]] std::set<fs::path> files() const { return {fs::directory_iterator(folder()), {}}; }

  std::string root = fs::temp_directory_path() / "tessera-cache-XXXXXX";
};

bool all_succeed(int processes, const std::function<bool(int)>& body) {
  std::vector<pid_t> children;
  for (int index = 0; index < processes; ++index) {
    if (children.emplace_back(fork()) == 0) _exit(body(index) ? 0 : 1);
  }
  bool good = true;
  for (const pid_t child : children) {
    int status = 1;
    good &= child > 0 && waitpid(child, &status, 0) == child && status == 0;
  }
  return good;
}

TEST_CASE("processes that share an entry only ever see a whole one") {
  const ScratchCache cache;
  const auto text_of = [](int writer) {
    return std::string(20000 * (writer + 1), static_cast<char>('a' + writer));
  };
  CHECK(all_succeed(6, [&](int writer) {
    for (int turn = 0; turn < 100; ++turn) {
      cache.open().store("key", text_of(writer));
      const std::string found = cache.open().load("key").value_or("");
      if (found.empty() || found != text_of(found.front() - 'a')) return false;
    }
    return true;
  }));
  CHECK(cache.files().size() == 1);
}

TEST_CASE("a writer removes the drafts of the dead, and nothing else") {
  const ScratchCache cache;
  cache.open().store("key", "first");
  const auto put = [&](const char* name, const char* text) {
    std::ofstream(cache.folder() / name) << text;
    return cache.folder() / name;
  };
  const int held = open(put(".tessera-1-a.part", "being written").c_str(), O_RDWR);
  REQUIRE(flock(held, LOCK_EX) == 0);
  put(".tessera-2-b.part", "");
  put("notes.part", "the user's");
  const std::set<fs::path> kept = cache.files();
  put(".tessera-3-c.part", "its writer is gone");
  fs::last_write_time(put(".tessera-4-d.part", ""),
                      fs::file_time_type::clock::now() - std::chrono::hours(2));
  cache.open().store("key", "second");
  close(held);
  CHECK((cache.files() == kept));
}

TEST_CASE("a limit on the size of files keeps the old entry, and ends no program") {
  const ScratchCache cache;
  cache.open().store("key", "old");
  CHECK(all_succeed(1, [&](int) {
    const rlimit limit{100, 100};
    if (setrlimit(RLIMIT_FSIZE, &limit) != 0) return false;
    cache.open().store("key", std::string(1000, 'x'));
    return true;
  }));
  CHECK(cache.open().load("key").value_or("") == "old");
  CHECK(cache.files().size() == 1);
}

TEST_CASE("a link in the place of an entry or of its folder is not written through") {
  const ScratchCache cache;
  cache.open().store("key", "first");
  const fs::path entry = *cache.files().begin();
  fs::remove(entry);
  fs::create_symlink(cache.root + "/elsewhere", entry);
  cache.open().store("key", "second");
  CHECK(cache.open().load("key").value_or("") == "second");
  CHECK_FALSE(fs::exists(cache.root + "/elsewhere"));

  fs::rename(cache.folder(), cache.root + "/moved");
  fs::create_directory_symlink(cache.root + "/moved", cache.folder());
  CHECK_FALSE(cache.open().load("key").has_value());
  cache.open().store("other key", "third");
  CHECK(cache.files().size() == 1);
}

}  // namespace
}  // namespace tessera
