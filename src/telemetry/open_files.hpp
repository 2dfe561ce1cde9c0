// The objects behind output files, of which a process has one for each name.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "sys/files.hpp"
#include "sys/process.hpp"

namespace tessera {

template <class File>
class OpenFiles {
 public:
  // The one that has that path, or else a new one, made of the path and the arguments.
  template <class... Arguments>
  static std::shared_ptr<File> find(const std::string& path, Arguments... arguments) {
    const std::lock_guard lock(open_files_mutex());
    // Never destroyed, since engines may outlive static destructors.
    static OpenFiles& files = *new OpenFiles();
    std::erase_if(files.all_, [](const std::weak_ptr<File>& one) { return one.expired(); });
    // A forked child finds its parent's here, and so leaves that file alone.
    for (const std::weak_ptr<File>& one : files.all_) {
      const std::shared_ptr<File> file = one.lock();
      if (file && file->path() == path) return files.latest_ = file;
    }
    check_writable(path);
    // The parent's may have been in the middle of a change, so a child must not destroy it.
    const auto end = [](File* file) {
      if (file->in_own_process()) return delete file;
      keep_for_good(std::shared_ptr<File>(file));
    };
    files.latest_ = std::shared_ptr<File>(new File(path, std::move(arguments)...), end);
    files.all_.push_back(files.latest_);
    return files.latest_;
  }

 private:
  std::vector<std::weak_ptr<File>> all_;
  std::shared_ptr<File> latest_;  // outlives its engines, for the next one
};

}  // namespace tessera
