#include "backends/opencl/tuning.hpp"

#include <algorithm>
#include <mutex>
#include <set>

#include "backends/opencl/parameters.hpp"

namespace tessera::opencl {
namespace {

using State = TuningEntry::State;

std::vector<Tunable> tunables_of(Context& context, Type type, const std::string& cache_dir) {
  std::vector<Tunable> all;
  for (const Family family : tunable_families(context, type)) {
    const std::string arithmetic = arithmetic_of(context, family, type);
    Tunable one{family,
                arithmetic,
                type,
                all.size(),
                candidates(context, family, type),
                TuningFile(cache_dir, context.info(), family, arithmetic)};
    // The winner of another release's search may be one that this release would not have tried.
    const Parameters stored = one.file.load().tuned.parameters;
    if (std::ranges::count(one.candidates, stored) == 0 &&
        suits(context.info(), family, type, stored)) {
      one.candidates.push_back(stored);
    }
    all.push_back(std::move(one));
  }
  return all;
}

bool is_first_mention(const std::string& path) {
  static std::mutex mutex;
  static auto* const mentioned = new std::set<std::string>();  // An engine may start during exit.
  const std::lock_guard lock(mutex);
  return mentioned->insert(path).second;
}

}  // namespace

std::vector<Tunable> tunables(const FoundDevice& found, std::span<const Type> types,
                              const OpenOptions& open_options) {
  return translating([&] {
    Context context(found, open_options.cache_dir, open_options.log);
    const auto lock = context.enter();
    std::vector<Tunable> all;
    for (const Type type : types) {
      // A complex product is run as a real one.
      const Type real = is_complex(type) ? real_of(type) : type;
      for (const Tunable& one : tunables_of(context, real, open_options.cache_dir)) {
        const auto same = [&](const Tunable& other) {
          return other.family == one.family && other.arithmetic == one.arithmetic;
        };
        if (!one.candidates.empty() && std::ranges::none_of(all, same)) all.push_back(one);
      }
    }
    return all;
  });
}

Parameters parameters_for(Context& context, Family family, Type type,
                          const OpenOptions& open_options) {
  if (open_options.parameters) return *open_options.parameters;
  for (const Tunable& tunable : tunables_of(context, type, open_options.cache_dir)) {
    if (tunable.family != family) continue;
    const TuningEntry entry = tunable.stored();
    const std::string& path = tunable.file.path();
    if (!entry.problem.empty() && is_first_mention(path)) {
      open_options.log(LogLevel::warn, "{} is ignored: {}{}", path, entry.problem,
                       entry.state == State::damaged
                           ? "; `tessera tune` replaces it, and `tessera tune --reset` removes it"
                           : "");
    }
    return entry.tuned.parameters;
  }
  return {};
}

std::string text_of(const Parameters& parameters) {
  std::string text;
  for (const auto& [name, value] : parameters) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  }
  return text;
}

}  // namespace tessera::opencl
