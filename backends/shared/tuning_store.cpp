#include "backends/shared/tuning_store.hpp"

#include <dirent.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/error.hpp"
#include "core/json.hpp"
#include "core/settings.hpp"
#include "sys/files.hpp"

namespace tessera {
namespace {

using State = TuningEntry::State;

constexpr int tuning_version = 1;
constexpr std::size_t largest_file = 1 << 20;

// For people who look into the folder.
std::string slug_of(const std::string& name) {
  std::string slug;
  for (const char letter : lower_case(name.substr(0, 48))) {
    const bool plain = (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9');
    if (plain || (!slug.empty() && slug.back() != '-')) slug += plain ? letter : '-';
  }
  return slug.empty() || slug.back() == '-' ? slug : slug + '-';
}

// A driver's names need not be UTF-8.
std::string tuning_text(const SortedJson& value) {
  return value.dump(2, ' ', false, SortedJson::error_handler_t::replace) + '\n';
}

template <class T>
T within(const SortedJson& object, const std::string& name, double low, double high) {
  const SortedJson value = object.value(name, SortedJson());
  const bool fits = std::is_integral_v<T> ? value.is_number_integer() : value.is_number();
  if (!fits || value.get<double>() < low || value.get<double>() > high) {
    throw Failure(Fault::io, "its {} is {:.40}", SortedJson(name).dump(-1, ' ', true),
                  value.dump(-1, ' ', true));
  }
  return value.get<T>();
}

// Keeps another process from writing between a look at an entry's version and its replacement.
// Where the file system has no locks, renaming still keeps each entry whole.
class FolderLock {
 public:
  explicit FolderLock(const std::string& path) : folder_(opendir(path.c_str())) {
    if (folder_ != nullptr) flock(dirfd(folder_), LOCK_EX);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() {
    if (folder_ != nullptr) closedir(folder_);
  }

 private:
  DIR* folder_;
};

}  // namespace

TuningFile::TuningFile(const std::string& cache_dir, const DeviceInfo& device, Family family,
                       const std::string& arithmetic)
    : subject_{{"platform", device.platform},
               {"device", device.name},
               {"driver", device.driver},
               {"family", std::string(name_of(family))},
               {"arithmetic", arithmetic}} {
  if (cache_dir.empty()) return;
  folder_ = fmt::format(
      "{}/tuning/{}{:016x}", cache_dir, slug_of(device.name),
      checksum(fmt::format("{} | {} | {}", device.platform, device.name, device.driver)));
  path_ = fmt::format("{}/{}.{}.json", folder_, name_of(family), arithmetic);
}

TuningEntry TuningFile::load() const {
  if (access(path_.c_str(), F_OK) != 0) return {};
  try {
    const auto shallow = [](int depth, SortedJson::parse_event_t, const SortedJson&) {
      return depth < 32 ? true : throw Failure(Fault::io, "it is nested too deeply");
    };
    const SortedJson file = SortedJson::parse(read_private_file(path_, largest_file), shallow);
    const auto version = within<Index>(file, "version", 1, INT32_MAX);
    if (version > tuning_version) {
      return {State::newer,
              fmt::format("it has format version {}, and this Tessera knows only {}", version,
                          tuning_version),
              {}};
    }
    if (tuning_text(file.at("for")) != tuning_text(subject_)) {
      throw Failure(Fault::io, "it is for another device, driver or kernel");
    }
    Tuned tuned{.parameters = {},
                .size = within<Index>(file, "size", 1, 1 << 20),
                .gflops = within<double>(file, "gflops", 0.0, 1e9),
                .speedup = within<double>(file, "speedup", 1.0, 1e9)};
    const SortedJson& parameters = file.at("parameters");
    for (const auto& [name, value] : parameters.get_ref<const SortedJson::object_t&>()) {
      tuned.parameters[name] = within<Index>(parameters, name, INT32_MIN, INT32_MAX);
    }
    return {State::sound, "", tuned};
  } catch (const SortedJson::exception&) {
    return {State::damaged, "it is damaged", {}};
  } catch (const std::runtime_error& error) {
    return {State::damaged, error.what(), {}};
  }
}

void TuningFile::refuse_newer() const {
  if (const TuningEntry entry = load(); entry.state == State::newer) {
    throw Failure(Fault::io, "{} is left as it is: {}; delete it, or give another cache-dir", path_,
                  entry.problem);
  }
}

void TuningFile::prepare() const {
  if (path_.empty()) {
    throw Failure(Fault::io,
                  "there is no folder for the results, since HOME is not set; give a "
                  "cache-dir");
  }
  make_private_folder(folder_);
  check_writable(path_);
  refuse_newer();
}

void TuningFile::save(const Tuned& tuned) const {
  prepare();
  const FolderLock lock(folder_);
  refuse_newer();
  write_private_file(path_, tuning_text({{"version", tuning_version},
                                         {"for", subject_},
                                         {"parameters", tuned.parameters},
                                         {"size", tuned.size},
                                         {"gflops", tuned.gflops},
                                         {"speedup", tuned.speedup}}));
}

bool TuningFile::remove() const {
  const FolderLock lock(folder_);
  refuse_newer();
  if (unlink(path_.c_str()) == 0) return true;
  if (errno == ENOENT) return false;
  throw Failure(Fault::io, "cannot remove {}: {}", path_, std::generic_category().message(errno));
}

TuningEntry Tunable::stored() const {
  TuningEntry entry = file.load();
  const Parameters& parameters = entry.tuned.parameters;
  if (parameters.empty() || std::ranges::count(candidates, parameters) > 0) return entry;
  return {
      TuningEntry::State::damaged, "its parameters are not among those that suit this device", {}};
}

}  // namespace tessera
