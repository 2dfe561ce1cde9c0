// The `matrix-core` family, which serves in the first design that passes the self-test.
#include <charconv>
#include <mutex>
#include <optional>

#include "backends/opencl/kernels_tiled.hpp"
#include "backends/opencl/self_test_gemm.hpp"
#include "core/clock.hpp"

namespace tessera::opencl {
namespace {

// Empty if the design passes; otherwise why not, in one line.
std::string self_test(Context& context, GemmLauncher& launcher) {
  try {
    translating([&] { test_gemm(context, launcher); });
    return {};
  } catch (const Failure& failure) {
    constexpr std::size_t longest = 300;
    std::string reason = std::string(failure.what()).substr(0, longest);
    std::ranges::replace_if(reason, [](char letter) { return letter < ' '; }, ' ');
    return reason;
  }
}

// The last verdict for a device and an arithmetic is kept on disk. A pass names the designs that
// were on offer and the one that passed, and spares later runs the test. A failure may have been
// a passing fault, so unless it was a hang it is only there to be reported.
constexpr std::string_view passed_mark = "tessera self-test 1 passed ";
constexpr std::string_view failed_mark = "tessera self-test 1 failed ";

constexpr std::string_view hung_mark = "the self-test hung for ";

// The seconds for which a verdict says that it hung, if it does.
double hung_seconds(std::string_view verdict) {
  const std::size_t at = verdict.find(hung_mark);
  double seconds = 0;
  if (at != std::string_view::npos)
    std::from_chars(verdict.data() + at + hung_mark.size(), verdict.data() + verdict.size(),
                    seconds);
  return seconds;
}

CacheFolder verdicts_in(const std::string& cache_dir, Log log) {
  return {cache_dir, "self-tests", "txt", log};
}

std::string verdict_key(const DeviceInfo& device, Arithmetic arithmetic) {
  return fmt::format("{} | {} | {} | {} {} | {} {} | {:016x}", device.platform, device.name,
                     device.driver, device.architecture, device.emulates_matrix_cores,
                     name_of(arithmetic), device.precision == Precision::tf32,
                     checksum(kernel_sources::gemm));
}

class MatrixCoreKernels final : public Kernels {
 public:
  MatrixCoreKernels(Context& context, const std::vector<Design>& designs, bool on_trial)
      : context_(context), on_trial_(on_trial) {
    for (const Design& design : designs) launchers_.emplace_back(context, design);
    if (designs.front().arithmetic == Arithmetic::compensated)
      strict_.emplace(context, opencl::designs(context.info(), Family::tiled, Type::f32));
  }

  [[nodiscard]] Index scratch_bytes(const Box& box) const override {
    return most_scratch_bytes(launchers_, box);
  }

  // On trial no other kernel may stand in, so that the search learns why this one fails.
  bool works() override { return has_passed() || on_trial_; }

  void multiply(cl::CommandQueue& queue, const Launch& launch) override {
    if (!has_passed()) throw Failure(Fault::device, "it failed its self-test: {}", defect_);
    // The error of the splitting is below that of an f32 sum only once that has some terms.
    constexpr Index least_compensated_depth = 32;
    if (strict_ && (launch.k < least_compensated_depth || launch.scratch.bytes == 0)) {
      strict_->multiply(queue, launch);
    } else {
      chosen_->multiply(queue, launch, strict_ ? &strict_->launcher_for(launch) : nullptr);
    }
  }

 private:
  bool has_passed() {
    std::call_once(tested_, [this] { choose(); });
    return chosen_ != nullptr;
  }

  void choose() {
    const auto lock = context_.enter();
    const DeviceInfo& info = context_.info();
    const Arithmetic arithmetic = launchers_.front().design().arithmetic;
    const CacheFolder verdicts = verdicts_in(context_.cache_dir(), context_.log());
    const std::string key = verdict_key(info, arithmetic);
    const std::string known = verdicts.load(key).value_or("");
    std::string offered;
    for (const GemmLauncher& launcher : launchers_) offered += launcher.design().options({});
    const auto pass_of = [&](const GemmLauncher& launcher) {
      return fmt::format("{}{:016x} {}", passed_mark, checksum(offered),
                         launcher.design().options({}));
    };
    for (GemmLauncher& launcher : launchers_) {
      if (known != pass_of(launcher)) continue;
      chosen_ = &launcher;
      return;
    }
    // With no more patience than last time, another try would cost the whole device again.
    if (hung_seconds(known) >= context_.timeout()) {
      defect_ = known.substr(failed_mark.size());
      return context_.log()(LogLevel::warn, "device {} ({}): its {} matrix cores are left out: {}",
                            info.id, info.name, name_of(arithmetic), defect_);
    }
    for (GemmLauncher& launcher : launchers_) {
      const double start = now();
      try {
        defect_ = context_.watched_apart(
            "a self-test", [this, &launcher] { return self_test(context_, launcher); });
      } catch (const Failure&) {
        defect_ =
            fmt::format("{}{:.3f} s; a longer timeout tries it again", hung_mark, now() - start);
        return verdicts.store(key, std::string(failed_mark) + defect_);
      }
      if (defect_.empty()) {
        chosen_ = &launcher;
        verdicts.store(key, pass_of(launcher));
        return;
      }
      context_.log()(LogLevel::info, "device {}: {} fails the self-test: {}", info.id,
                     launcher.design().options({}), defect_);
    }
    if (on_trial_) return;
    context_.log()(known.starts_with(failed_mark) ? LogLevel::info : LogLevel::warn,
                   "device {} ({}): its {} matrix cores failed their self-test, so another kernel "
                   "family serves: {}",
                   info.id, info.name, name_of(arithmetic), defect_);
    verdicts.store(key, std::string(failed_mark) + defect_);
  }

  Context& context_;
  bool on_trial_;
  std::deque<GemmLauncher> launchers_;
  std::optional<TiledKernels> strict_;
  std::once_flag tested_;
  GemmLauncher* chosen_ = nullptr;
  std::string defect_;
};

}  // namespace

std::unique_ptr<Kernels> make_matrix_core_kernels(Context& context, Type type,
                                                  const Parameters& parameters, bool on_trial) {
  std::vector<Design> found = designs(context.info(), Family::matrix_core, type, parameters);
  if (found.empty()) return nullptr;
  if (on_trial) found.erase(found.begin() + 1, found.end());
  return std::make_unique<MatrixCoreKernels>(context, found, on_trial);
}

std::vector<MatrixCores> matrix_cores_of(const DeviceInfo& device, const std::string& cache_dir,
                                         Log log) {
  std::vector<MatrixCores> result;
  for (const Type type : {Type::f16, Type::bf16, Type::f32, Type::f64}) {
    const std::vector<Design> found = designs(device, Family::matrix_core, type);
    if (found.empty()) continue;
    const Arithmetic arithmetic = found.front().arithmetic;
    const std::string verdict =
        verdicts_in(cache_dir, log).load(verdict_key(device, arithmetic)).value_or("");
    MatrixCores& entry = result.emplace_back(MatrixCores{type, name_of(arithmetic), "pending", ""});
    if (verdict.starts_with(passed_mark)) entry.self_test = "passed";
    if (verdict.starts_with(failed_mark)) {
      entry.self_test = "failed";
      entry.reason = verdict.substr(failed_mark.size());
    }
  }
  return result;
}

}  // namespace tessera::opencl
