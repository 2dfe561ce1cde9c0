#include "bench.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "errors.hpp"
#include "measure/race.hpp"
#include "output.hpp"
#include "text.hpp"

namespace tessera::cli {
namespace {

constexpr int default_rounds = 7;
constexpr double default_time_limit = 20;

// Plain CLBlast is so slow on a CPU that a full set of rounds would take minutes.
constexpr double device_peer_budget = 3;

// A peer runs either on the host or on each OpenCL device.
struct PeerKind {
  const char* name;
  std::unique_ptr<Peer> (*on_host)();
  std::unique_ptr<Peer> (*on_device)(const DeviceInfo&);
  bool real_gemm_only;
};
constexpr auto real_gemm_only = "it is timed for gemm in f32 and f64 only";
constexpr std::array peer_kinds = {PeerKind{"blas", open_host_blas, nullptr, false},
                                   PeerKind{"clblast", nullptr, open_clblast, true}};

std::vector<PeerKind> chosen_peers(const std::vector<std::string>& typed) {
  const std::vector<std::string> names = parse_list(typed);
  std::vector<std::string> known;
  std::vector<PeerKind> chosen;
  for (const PeerKind& kind : peer_kinds) {
    known.emplace_back(kind.name);
    if (names.empty() || std::ranges::count(names, known.back()) > 0) chosen.push_back(kind);
  }
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) > 0 || (name == "none" && names.size() == 1)) continue;
    throw InputError(fmt::format("--peers has '{}', but must be a list of {}, or none", name,
                                 joined(known, ", ")));
  }
  return chosen;
}

// One contender with what the table calls it.
struct Entrant {
  BenchRow row;
  Contender contender;
  bool fp64 = true;
  std::shared_ptr<const Peer> peer;  // null for Tessera
  bool real_gemm_only = false;
};

class Bench {
 public:
  Bench(const BenchOptions& options, std::vector<Series> calls, const SettingValues& flags)
      : options_(&options), calls_(std::move(calls)), session_(flags) {
    report_.operation = joined(parse_list({options.operation}), ",");
    report_.resident = options.resident;
    add_engines();
  }

  void add_peer(const PeerKind& kind) {
    const auto is_real_gemm = [](const Series& series) { return series.front().is_real_gemm(); };
    if (kind.real_gemm_only && !std::ranges::all_of(calls_, is_real_gemm)) {
      const bool idle = std::ranges::none_of(calls_, is_real_gemm);
      if (idle && !options_->peers.empty()) {
        throw InputError(fmt::format("--peers has {}, but {}", kind.name, real_gemm_only));
      }
      session_.notes().skip(kind.name, real_gemm_only);
      if (idle) return;
    }
    if (kind.on_host != nullptr) add_peer(kind, session_.machine().devices.front());
    for (const DeviceInfo& device : report_.devices) {
      if (kind.on_device != nullptr && !device.is_host()) add_peer(kind, device);
    }
  }

  void run() {
    const MeasureOptions& measure = options_->measure;
    for (const Series& series : calls_) {
      for (const Call& call : series) require_memory(call, copies(call));
    }
    const int rounds = measure.rounds.value_or(default_rounds);
    if (!measure.json) print(bench_heading(report_));
    for (const Series& series : calls_) {
      std::vector<Lane> lanes = lanes_for(series.front());
      for (const Call& call : series) {
        Problem problem(call);
        report_.results.push_back(result(call, race(lanes, problem, {rounds, rounds}, session_)));
        if (!measure.json) print(bench_table(report_.results.back()));
      }
    }
    print(measure.json ? bench_json(report_, session_.notes()) : session_.notes().text());
    session_.finish();
  }

 private:
  // A peer's stand-in has matrices of its own.
  [[nodiscard]] int copies(const Call& call) const {
    const auto stand_ins = std::ranges::count_if(entrants_, [&](const Entrant& entrant) {
      return entrant.peer && entrant.peer->stand_in(call) != call;
    });
    return 1 + static_cast<int>(stand_ins) + (options_->resident ? engines_ : 0);
  }

  void add_engine(Engine& engine, const std::string& on, const std::vector<std::string>& devices,
                  bool fp64) {
    // The default set may leave any call on the host, which is what its users get.
    const Claim claim{on == "default" ? std::vector<std::string>() : devices, "",
                      session_.setting("min-flops")};
    const Storage storage = options_->resident ? Storage::resident : Storage::caller;
    entrants_.push_back({{"tessera", on, devices, {}, {}, ""},
                         engine_contender(engine, storage, claim),
                         fp64,
                         nullptr});
    ++engines_;
  }

  void add_engines() {
    const bool named = session_.devices_named();
    const bool svm = lowered(session_.setting("memory")) == "svm";
    std::vector<std::string> used;
    bool used_svm = false;
    bool used_fp64 = false;
    for (const DeviceInfo& device : session_.candidates()) {
      if (named || !device.is_host()) report_.devices.push_back(device);
    }
    for (const DeviceInfo& device : session_.machine().devices) {
      if (!device.used) continue;
      used.push_back(device.id);
      used_svm = used_svm || device.has_svm();
      used_fp64 = used_fp64 || device.fp64;
    }
    if (named && used.size() > 1) {
      add_engine(session_.open_forced({}), "together", used, used_fp64);
    } else if (!named && svm && !used_svm &&
               std::ranges::any_of(report_.devices, &DeviceInfo::has_svm)) {
      session_.notes().skip("tessera on default", "memory is svm, which no default device has");
    } else if (!named) {
      add_engine(session_.open({}), "default", used, true);
    }
    for (const DeviceInfo& device : report_.devices) {
      SettingValues alone = {{"devices", device.id}, {"split", ""}};
      // As it does among other devices, one without SVM copies.
      if (svm && !device.has_svm()) alone.emplace("memory", "copy");
      add_engine(session_.open_forced(alone), device.id, {device.id}, device.fp64);
    }
  }

  void add_peer(const PeerKind& kind, const DeviceInfo& device) {
    try {
      const std::shared_ptr<Peer> peer = device.is_host() ? kind.on_host() : kind.on_device(device);
      report_.peers[kind.name] = peer->description();
      entrants_.push_back({{kind.name, device.id, {device.id}, {}, {}, ""},
                           peer_contender(peer),
                           device.fp64,
                           peer,
                           kind.real_gemm_only});
    } catch (const PeerUnavailable& error) {
      const std::string subject = fmt::format("{} on {}", kind.name, device.id);
      if (!options_->peers.empty()) throw InputError(fmt::format("{}: {}", subject, error.what()));
      session_.notes().skip(subject, error.what());
    }
  }

  std::vector<Lane> lanes_for(const Call& call) {
    const MeasureOptions& measure = options_->measure;
    const bool insisted = session_.devices_named() && !measure.shapes.empty();
    std::vector<Lane> lanes;
    for (const auto& [row, contender, fp64, peer, limited] : entrants_) {
      Lane& lane = lanes.emplace_back();
      lane.subject = fmt::format("{} on {}, {}", row.contender, row.on, call.name());
      if (limited && !call.is_real_gemm()) continue;
      if (needs_fp64(call.type) && !fp64) {
        session_.notes().skip(lane.subject, "it has no fp64");
        continue;
      }
      lane.contender = contender;
      if (row.on == "host" || row.on == "default") continue;
      if (peer) lane.budget = device_peer_budget;
      if (!peer && !insisted && !measure.rounds) lane.budget = default_time_limit;
      // A peer may take longer over one product, since it runs few.
      const double limit = peer ? 3 * default_time_limit : default_time_limit;
      lane.time_limit = measure.time_limit.value_or(insisted && !peer ? no_limit : limit);
    }
    return lanes;
  }

  [[nodiscard]] BenchResult result(const Call& call, std::vector<Timing> timings) const {
    BenchResult result{call, {}, {}};
    for (std::size_t i = 0; i < timings.size(); ++i) {
      if (!timings[i].measured()) continue;
      result.rows.push_back(entrants_[i].row);
      result.rows.back().timing = std::move(timings[i]);
      if (const auto& peer = entrants_[i].peer) {
        result.rows.back().routine = peer->stand_in(call).blas_name();
      }
    }
    for (BenchRow& row : result.rows) {
      if (row.contender == "tessera") add_speedups(row, result.rows);
    }
    result.scaling = scaling(result.rows);
    return result;
  }

  // A device's peer counts for the rows that use the device, and then the fastest such.
  static void add_speedups(BenchRow& row, const std::vector<BenchRow>& rows) {
    for (const BenchRow& peer : rows) {
      if (peer.contender == "tessera") continue;
      if (peer.on != "host" && std::ranges::count(row.devices, peer.on) == 0) continue;
      const double ratio = speedup(row.timing, peer.timing);
      double& least = row.speedups.try_emplace(peer.contender, ratio).first->second;
      least = std::min(least, ratio);
    }
  }

  static std::optional<Scaling> scaling(const std::vector<BenchRow>& rows) {
    if (rows.empty() || rows.front().on != "together") return std::nullopt;
    Scaling scaling{"", no_limit, 0};
    double sum = 0;
    for (const BenchRow& alone : rows) {
      if (alone.contender != "tessera" || alone.on == "together") continue;
      const double ratio = speedup(rows.front().timing, alone.timing);
      if (ratio < scaling.over_fastest) scaling = {alone.on, ratio, 0};
      sum += 1 / ratio;
    }
    if (sum == 0) return std::nullopt;
    scaling.of_sum = 1 / sum;
    return scaling;
  }

  const BenchOptions* options_;
  std::vector<Series> calls_;
  Session session_;
  BenchReport report_;
  std::vector<Entrant> entrants_;
  int engines_ = 0;
};

}  // namespace

void run_bench(const BenchOptions& options, const SettingValues& flags) {
  std::vector<Series> calls = bench_calls(options);
  const std::vector<PeerKind> peers = chosen_peers(options.peers);
  Bench bench(options, std::move(calls), flags);
  for (const PeerKind& kind : peers) bench.add_peer(kind);
  bench.run();
}

}  // namespace tessera::cli
