// Has a program built by NVIDIA's compiler and assembler, and reads the PTX.
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <iterator>
#include <mutex>
#include <sstream>

#include "nvidia.hpp"
#include "stages.hpp"

namespace layer::nvidia {
namespace {

// Returns the exit status. The text is the input, and is replaced by the output.
int filter(std::vector<std::string> command, std::string& text) {
  const int input = memfd_create("input", MFD_CLOEXEC);
  const int output = memfd_create("output", MFD_CLOEXEC);
  if (output < 0 || pwrite(input, text.data(), text.size(), 0) != std::ssize(text))
    stop("cannot hand a program to the compiler");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addchdir_np(&actions, SOURCE_ROOT "/tests");
  std::vector<char*> words(command.size() + 1);
  for (size_t index = 0; index < command.size(); ++index) words[index] = command[index].data();
  pid_t child = 0;
  if (posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ) != 0)
    stop("there is no " + command[0] + ": run scripts/setup --tests");
  posix_spawn_file_actions_destroy(&actions);
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  text.resize(lseek(output, 0, SEEK_END));
  if (pread(output, text.data(), text.size(), 0) != std::ssize(text)) status = -1;
  close(input);
  close(output);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

Build build_afresh(const std::string& text, bool is_binary, const std::string& options) {
  constexpr int refused = 3;
  std::string output = text;
  const std::string python = SOURCE_ROOT "/.deps/venv/bin/python";
  const int status = filter({python, "-m", "support.nvidia.driver", model().architecture,
                             model().driver, is_binary ? "binary" : "source", options},
                            output);
  if (status == refused) return {options, output, "", {}};
  if (status != 0) stop("support.nvidia.driver ended with status " + std::to_string(status));

  Build build{options, "", "", {}};
  std::map<std::string, ptx::Layouts> layouts;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line) && line != "ptx";) {
    std::istringstream words(line);
    std::string kind;
    std::string name;
    words >> kind >> name;
    if (kind == "kernel") {
      words >> build.entries[name].registers >> build.entries[name].static_local_bytes;
    } else {
      layouts[name].emplace_back(std::istream_iterator<int>(words), std::istream_iterator<int>());
    }
  }
  build.ptx = output.substr(lines.tellg());
  try {
    for (auto& [name, kernel] : ptx::parse(build.ptx, layouts))
      build.entries.at(name).code = std::move(kernel);
  } catch (const ptx::Error& error) {
    stop(error.what() + (", built with " + options));
  }
  return build;
}

struct Builds {
  std::mutex mutex;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<const Build>> known;
};

}  // namespace

std::shared_ptr<const Build> build_program(const std::string& text, bool is_binary,
                                           const std::string& options) {
  auto& builds = immortal<Builds>();
  const std::lock_guard lock(builds.mutex);
  std::shared_ptr<const Build>& build = builds.known[{options, text}];
  if (!build) {
    build = std::make_shared<Build>(build_afresh(text, is_binary, options));
    // Its binary gives the same again.
    if (!build->ptx.empty()) builds.known[{options, build->ptx + '\0'}] = build;
  }
  return build;
}

}  // namespace layer::nvidia
