// What concerns the whole process: forks, and engines that are alive when it exits.
#pragma once

#include <functional>

namespace tessera {

// To be called before the first driver call or thread.
void note_machinery_started();

// True in a child that was forked after that. Its drivers would hang and its threads are gone, so
// it may use the host BLAS only.
bool machinery_is_lost();

// While one lives, its action runs if the process that made it exits.
class ExitAction {
 public:
  explicit ExitAction(std::function<void()> action);
  ExitAction(const ExitAction&) = delete;
  ExitAction& operator=(const ExitAction&) = delete;
  ~ExitAction();

  // False in a forked child.
  [[nodiscard]] bool in_own_process() const;
  void operator()() const { action_(); }

 private:
  std::function<void()> action_;
  int process_;
};

}  // namespace tessera
