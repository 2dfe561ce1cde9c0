#include "commands/compare.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <utility>

#include "bench/rounds.hpp"
#include "errors.hpp"
#include "terminal/output.hpp"
#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

constexpr std::array<std::int64_t, 8> default_edges = {64, 128, 256, 512, 1024, 2048, 4096, 8192};

// Default sizes above this are for fast devices only, which need them to reach their speed.
constexpr std::int64_t ordinary_edge = 2048;

constexpr Rounds default_rounds{.least = 5, .most = 9, .patience = 4};

// The caller's matrices, and in each of two engines those of a product and the four of a chain.
constexpr int matrix_copies = 6;

// The order of a comparison's benchmarks.
enum Place : std::uint8_t {
  host,
  caller_copy,
  engine_copy,
  chain_copy,
  caller_svm,
  engine_svm,
  chain_svm
};

struct Group {
  std::string id;
  std::string name;
  std::vector<DeviceInfo> members;
  SettingValues overrides;
};

std::vector<std::string> ids_of(const std::vector<DeviceInfo>& devices) {
  return each_of(devices, &DeviceInfo::id);
}

// The named devices, or else every OpenCL device, with the host unless one of them is its cores.
std::vector<DeviceInfo> members_of(const Session& session) {
  std::vector<DeviceInfo> members = session.candidates();
  if (!session.devices_named() && std::ranges::count(members, "cpu", &DeviceInfo::kind) > 0) {
    std::erase_if(members, std::mem_fn(&DeviceInfo::is_host));
  }
  return members;
}

std::vector<Group> groups_of(Session& session) {
  const std::vector<DeviceInfo> members = members_of(session);
  if (std::ranges::all_of(members, &DeviceInfo::is_host)) {
    if (session.devices_named()) {
      throw InputError(fmt::format(
          "devices is '{}', but compare needs an OpenCL device; `tessera devices` lists them",
          session.setting("devices")));
    }
    throw std::runtime_error(
        "there is no OpenCL device to compare; `tessera devices` says why and what to install");
  }
  if (lowered(session.setting("memory")) == "svm" &&
      std::ranges::none_of(members, &DeviceInfo::has_svm)) {
    throw InputError("memory is 'svm', but no device has SVM; use copy or auto");
  }
  std::vector<Group> groups;
  for (const DeviceInfo& device : members) {
    if (device.is_host()) continue;
    groups.push_back({device.id, device.name, {device}, {{"devices", device.id}, {"split", ""}}});
  }
  if (members.size() < 2) {
    session.notes().skip("all together", "there is one device; `--devices all` adds the host");
    return groups;
  }
  Group all{"all", joined(ids_of(members), ", ") + " together", members, {}};
  // The user's own list is kept, since weights follow its order.
  if (!session.devices_named()) all.overrides["devices"] = joined(ids_of(members), ",");
  // Weights that do not fit these devices fail now, not after the other tables.
  session.open(all.overrides);
  session.close_engines();
  groups.push_back(std::move(all));
  return groups;
}

class Compare {
 public:
  Compare(MeasureOptions options, const SettingValues& flags)
      : options_(std::move(options)), plot_(options_.plot), session_(flags) {
    try {
      blas_ = open_host_blas(session_.machine().devices.front()).front();
      report_.host = blas_->description();
    } catch (const PeerUnavailable&) {
      report_.host = session_.machine().devices.front().name;
    }
  }

  void run() {
    const std::vector<Group> groups = groups_of(session_);
    if (!options_.json) print(compare_heading(report_));
    for (const Type type : options_.types) {
      for (const Group& group : groups) {
        Comparison comparison = measure(group, type);
        session_.close_engines();
        if (comparison.sizes.empty()) continue;
        if (!options_.json) print(compare_table(comparison));
        report_.comparisons.push_back(std::move(comparison));
      }
    }
    print(options_.json ? compare_json(report_, session_.notes())
                        : session_.notes().text() + compare_verdicts(report_));
    if (plot_) plot_.write(compare_plot(report_));
    session_.finish();
  }

 private:
  Benchmark host_benchmark(const std::string& subject) {
    Benchmark benchmark;
    benchmark.subject = "the host beside " + subject;
    benchmark.baseline = true;
    benchmark.implementation =
        blas_ ? peer_implementation(blas_)
              : engine_implementation(
                    session_.open({{"devices", "host"}, {"memory", ""}, {"split", ""}}),
                    Method::caller, {{"host"}, "", ""});
    return benchmark;
  }

  // The three benchmarks of one mode, which have no implementation if the mode cannot run.
  void add_mode(std::vector<Benchmark>& benchmarks, const Group& group,
                const std::vector<DeviceInfo>& able, const std::string& group_subject,
                const std::string& mode) {
    const std::string subject = fmt::format("{}, {}", group_subject, mode == "svm" ? "SVM" : mode);
    const std::size_t first = benchmarks.size();
    benchmarks.emplace_back().subject = subject + ", caller's memory";
    benchmarks.emplace_back().subject = subject + ", engine's memory";
    benchmarks.emplace_back().subject = subject + ", chain";
    const std::string wanted = lowered(session_.setting("memory"));
    if (!wanted.empty() && wanted != mode) {
      session_.notes().skip(subject, "the memory setting is " + wanted);
      return;
    }
    if (mode == "svm" && std::ranges::none_of(able, &DeviceInfo::has_svm)) {
      session_.notes().skip(subject, "it has no SVM");
      return;
    }
    SettingValues overrides = group.overrides;
    overrides["memory"] = mode;
    Engine& engine = session_.open_forced(overrides);
    // Among others in SVM mode, a device without it copies.
    const bool uniform = mode == "copy" || std::ranges::all_of(able, [](const DeviceInfo& device) {
                           return device.is_host() || device.has_svm();
                         });
    const Claim claim{ids_of(able), uniform ? mode : "", session_.setting("min-flops")};
    benchmarks[first].implementation = engine_implementation(engine, Method::caller, claim);
    benchmarks[first + 1].implementation = engine_implementation(engine, Method::engine, claim);
    benchmarks[first + 2].implementation = engine_implementation(engine, Method::chain, claim);
  }

  // A device gets a second, or ten times what the host needs, unless the user asked for exactly
  // this device and size.
  [[nodiscard]] double time_limit(const Benchmark& baseline, Shape shape) const {
    if (options_.time_limit) return *options_.time_limit;
    if (session_.devices_named() && !options_.shapes.empty()) return no_limit;
    // Before the host has run, assume a slow one.
    const double host_seconds =
        baseline.known_flops > 0 ? baseline.predicted_seconds(shape.flops()) : shape.flops() / 20e9;
    return std::max(1.0, 10 * host_seconds);
  }

  [[nodiscard]] bool wants_size(const std::vector<Benchmark>& benchmarks, Shape shape,
                                Type type) const {
    if (!options_.shapes.empty()) return true;
    if (!fits_in_memory({type, shape}, matrix_copies + matrix_copies / 2)) return false;
    if (shape.n <= ordinary_edge) return true;
    return benchmarks[host].predicted_seconds(shape.flops()) < 3 &&
           std::any_of(
               benchmarks.begin() + 1, benchmarks.end(),
               [&](const Benchmark& benchmark) {
                 return benchmark.predicted_seconds(shape.flops()) < 0.25;
               });
  }

  [[nodiscard]] std::vector<Shape> shapes() const {
    std::vector<Shape> shapes = options_.shapes;
    if (shapes.empty()) {
      for (const std::int64_t edge : default_edges) shapes.push_back({edge, edge, edge});
    }
    std::ranges::sort(shapes, {}, &Shape::flops);
    return shapes;
  }

  Comparison measure(const Group& group, Type type) {
    std::vector<DeviceInfo> able = group.members;
    std::erase_if(able, [&](const DeviceInfo& device) { return needs_fp64(type) && !device.fp64; });
    Comparison comparison{group.id, group.name, ids_of(able), type, {}};
    const bool together = group.members.size() > 1;
    const std::string subject =
        fmt::format("{}, {}", together ? "all together" : group.id, name_of(type));
    if (able.size() < (together ? 2U : 1U)) {
      session_.notes().skip(subject, together ? "fewer than two have fp64" : "it has no fp64");
      return comparison;
    }
    if (together) comparison.name = joined(comparison.devices, ", ") + " together";

    std::vector<Benchmark> benchmarks = {host_benchmark(subject)};
    add_mode(benchmarks, group, able, subject, "copy");
    add_mode(benchmarks, group, able, subject, "svm");
    const Rounds rounds =
        options_.rounds ? Rounds{*options_.rounds, *options_.rounds} : default_rounds;
    for (const Shape shape : shapes()) {
      if (!wants_size(benchmarks, shape, type)) break;
      const double limit = time_limit(benchmarks[host], shape);
      for (Benchmark& benchmark : std::span(benchmarks).subspan(1)) benchmark.time_limit = limit;
      // By default a chain gets less than its share, or slow devices would take minutes over it.
      for (const Place chain : {chain_copy, chain_svm}) {
        benchmarks[chain].time_limit *= options_.time_limit ? chain_products : 3;
      }
      BenchCall call{type, shape};
      call.precision = session_.precision();
      Problem problem(call);
      const std::vector<Timing> times = time_in_rounds(benchmarks, problem, rounds, session_);
      if (std::none_of(times.begin() + 1, times.end(), std::mem_fn(&Timing::measured))) continue;
      comparison.sizes.push_back({shape,
                                  times[host],
                                  {times[caller_copy], times[caller_svm]},
                                  {times[engine_copy], times[engine_svm]},
                                  {times[chain_copy], times[chain_svm], chain_products}});
    }
    return comparison;
  }

  MeasureOptions options_;
  PlotFile plot_;
  Session session_;
  std::shared_ptr<Peer> blas_;
  CompareReport report_;
};

}  // namespace

void run_compare(const MeasureOptions& options, const SettingValues& flags) {
  for (const Type type : options.types) {
    for (const Shape shape : options.shapes) require_memory({type, shape}, matrix_copies);
  }
  Compare(options, flags).run();
}

}  // namespace tessera::cli
