#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iterator>

#include "checks.hpp"

namespace tessera::cli::formats {
namespace {

std::string content_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::ptrdiff_t files_in(const ScratchFolder& folder) {
  return std::distance(std::filesystem::directory_iterator(folder.path()), {});
}

// The wait status of a child that gets `signal` halfway through writing "new text".
int write_with_signal(const std::string& path, int signal, void (*disposition)(int)) {
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    std::signal(signal, disposition);
    OutputFile(path).write([signal](const Sink::Drain& drain) {
      drain("new");
      std::raise(signal);
      drain(" text");
    });
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

TEST_CASE("the old file stands until the new one is whole") {
  ScratchFolder folder;
  const std::string path = folder.put("c.csv", "old");
  const OutputFile output(path);
  CHECK(files_in(folder) == 1);

  CHECK_THROWS_WITH(output.write([](const Sink::Drain& drain) {
    drain("half");
    throw std::runtime_error("stop");
  }),
                    "stop");
  CHECK(content_of(path) == "old");
  CHECK(files_in(folder) == 1);

  output.write([&](const Sink::Drain& drain) {
    drain("new");
    CHECK(content_of(path) == "old");
  });
  CHECK(content_of(path) == "new");
  CHECK(files_in(folder) == 1);
}

TEST_CASE("a fatal signal removes the unfinished file, and an ignored one stays ignored") {
  ScratchFolder folder;
  const std::string path = folder.put("c.csv", "old");
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    const int status = write_with_signal(path, signal, SIG_DFL);
    CHECK((WIFSIGNALED(status) && WTERMSIG(status) == signal));
    CHECK(content_of(path) == "old");
    CHECK(files_in(folder) == 1);
  }
  CHECK(write_with_signal(path, SIGHUP, SIG_IGN) == 0);
  CHECK(content_of(path) == "new text");
}

TEST_CASE("a sink passes on small and large pieces in order") {
  std::string all;
  Sink sink([&](std::string_view bytes) { all += bytes; });
  const std::string large(17 << 20, 'x');
  sink.write("a");
  sink.write(large);
  sink.write("b");
  sink.flush();
  CHECK((all == "a" + large + "b"));
}

}  // namespace
}  // namespace tessera::cli::formats
