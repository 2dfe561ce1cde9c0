#include "tools/explain_rehearsal.hpp"

#include <algorithm>
#include <utility>

#include "backends/shared/tile_form.hpp"

namespace tessera {
namespace {

// Calibration measures GEMM alone. The other kernels are taken to reach these parts of the rate of
// a GEMM of their shape, as they do on a CPU.
constexpr double substitution_pace = 0.4;
constexpr double host_triangle_pace = 0.9;
constexpr double panel_pace = 0.7;
// Bytes a second of a kernel that only sweeps memory.
constexpr double host_sweep_rate = 2e10;
constexpr double card_sweep_rate = 5e11;

// The resources: these two, and then three for each device, of which a link takes two.
constexpr std::size_t host_cores = 0;
constexpr std::size_t host_copying = 1;
std::size_t resource_of(std::size_t device, Lane lane) { return 2 + device * lane_count + lane; }

// Kernels leave out what lies beyond the stored triangle of C.
double stored_fraction(const Matrix& c) {
  if (c.stored_part() != Overlap::some) return 1;
  constexpr Index samples = 16;
  Index rows = 0;
  for (Index i = 0; i < samples; ++i)
    rows += c.stored_rows((2 * i + 1) * c.columns() / (2 * samples)).count;
  return static_cast<double>(rows) / static_cast<double>(samples * c.rows());
}

double product_seconds(const DeviceModel& device, Family family, const Product& product) {
  const Profile& profile = device.model.profile(family);
  // The host loops over a batch, and a device takes it in one launch.
  const Index calls = device.is_host() ? product.c.items.count : 1;
  const Box work = (calls > 1 ? product.item(0) : product).work();
  double part = stored_fraction(product.c);
  if (product.formula != Formula::general)
    part = 0.5 / (device.is_host() ? host_triangle_pace : substitution_pace);
  return static_cast<double>(calls) * device.model.correction *
         (profile.launch_seconds + part * work.flops() / profile.rate(work));
}

double step_seconds(const DeviceModel& device, const Step& step) {
  const Profile& profile = device.model.fastest();
  if (step.kernel == Kernel::multiply || step.kernel == Kernel::substitute)
    return product_seconds(device, profile.family, step.as_product());
  if (step.kernel == Kernel::cholesky || step.kernel == Kernel::lu) {
    // It recurses, so most of its products are a fraction of its width.
    const Range inner{0, ceil_div(std::min(step.output.rows(), step.output.columns()), 2)};
    return device.model.correction * step.flops() /
           (panel_pace * profile.rate({{0, step.output.rows()}, inner, inner}));
  }
  // Swapped rows take a cache line for each element.
  constexpr double line_bytes = 64;
  const double bytes = step.kernel == Kernel::swap_rows
                           ? line_bytes * step.flops()
                           : 2 * static_cast<double>(step.output.bytes());
  return profile.launch_seconds +
         bytes / (device.info.shares_host_memory ? host_sweep_rate : card_sweep_rate);
}

}  // namespace

double host_seconds(const DeviceModel& host, const Product& product) {
  return product_seconds(host, Family::blas, product);
}

double host_seconds(const DeviceModel& host, const Step& step) { return step_seconds(host, step); }

class Rehearsal::Actor final : public Device {
 public:
  // `cores` are those of the host that its work takes.
  Actor(Rehearsal& stage, const DeviceModel& part, std::size_t index, Index cores)
      : stage_(stage), part_(part), index_(index), cores_(static_cast<double>(cores)) {}

  [[nodiscard]] const DeviceInfo& info() const override { return part_.info; }
  [[nodiscard]] MemoryMode memory_mode() const override { return part_.mode; }
  [[nodiscard]] SvmLevel svm_in_use() const override { return part_.svm_in_use(); }
  [[nodiscard]] std::vector<Family> families(Type /*type*/) const override {
    return {part_.model.fastest().family};
  }
  std::unique_ptr<Buffer> allocate(Index /*bytes*/) override { return std::make_unique<Buffer>(); }

  [[nodiscard]] Footprint footprint(const Product& tile, Family family) const override {
    if (part_.real != nullptr) return part_.real->footprint(tile, family);
    if (part_.is_host()) {
      const bool sums_apart = tile.partial || (is_half(tile.c.type) && !tile.c.items.of_a_batch());
      return {0, 0, sums_apart ? tile.sum_bytes() : 0, 0};
    }
    const auto bytes = [&](Role role, const Matrix& source) {
      const bool in_place = svm_in_use() == SvmLevel::system && source.is_plain() &&
                            !source.items.of_a_batch() && family != Family::triangular &&
                            family != Family::packed;
      return in_place ? 0 : bytes_in_form(source, family, role);
    };
    return {bytes(role_a, tile.a), bytes(role_b, tile.b.transpose()), tile.sum_bytes(), 0};
  }

  [[nodiscard]] Footprint forms(const Product& tile, Family family) const override {
    if (part_.real != nullptr) return part_.real->forms(tile, family);
    const bool as_they_lie = part_.is_host() || keeps_halves(family, tile.type()) ||
                             (tile.a.is_plain() && family != Family::packed);
    if (as_they_lie) return {};
    return {bytes_in_form(tile.a, family, role_a),
            bytes_in_form(tile.b.transpose(), family, role_b), 0, 0};
  }

  void submit(const Command& command, CompletionSink& /*sink*/) override {
    Running running;
    running.completion.ticket = command.ticket;
    if (command.lane == lane_compute) {
      running.left = command.step
                         ? step_seconds(part_, command.step->step)
                         : product_seconds(part_, command.task.family, command.task.product);
    } else {
      time_transfer(command, running);
    }
    if (info().runs_on_host_cores()) {
      // Its lanes take turns on its cores.
      const auto all = static_cast<double>(stage_.model_.host.info.compute_units);
      running.demands = {{{resource_of(index_, lane_compute), 1}, {host_cores, cores_ / all}}};
      if (cores_ < all && part_.is_host() && command.step) {
        const double rate = part_.model.fastest().best_rate() / part_.model.correction;
        running.left = std::max(running.left, command.step->step.flops() / (rate * cores_ / all));
      }
    }
    stage_.begin(running);
  }

 private:
  [[nodiscard]] static bool keeps_halves(Family family, Type type) {
    return family == Family::matrix_core && is_half(type);
  }
  [[nodiscard]] static Index bytes_in_form(const Matrix& source, Family family, Role role) {
    Encoding encoding = role == role_a ? Encoding::left : Encoding::right;
    if (family == Family::triangular) encoding = Encoding::whole;
    if (keeps_halves(family, source.type)) encoding = Encoding::stored;
    return TileCopy(source, {.encoding = encoding}).bytes();
  }

  void time_transfer(const Command& command, Running& running) const {
    const Profile& profile =
        command.step ? part_.model.fastest() : part_.model.profile(command.task.family);
    Index& bytes = running.completion.bytes;
    if (!command.step) {
      bytes = footprint(command.task.product, command.task.family)[command.role];
    } else if (command.step->step.kernel == Kernel::copy) {
      bytes = command.step->step.output.bytes();
    }
    running.left = command.lane == lane_upload ? profile.upload_seconds(bytes)
                                               : profile.download_seconds(bytes);
    if (bytes == 0) return;
    const double rate = static_cast<double>(bytes) / running.left;
    const double copies = info().shares_host_memory && part_.mode == MemoryMode::copy ? 2 : 1;
    running.demands = {{{host_copying, copies * rate / stage_.model_.copy_rate},
                        {resource_of(part_.link, command.lane), rate / part_.link_rate}}};
  }

  Rehearsal& stage_;
  const DeviceModel& part_;
  std::size_t index_;
  double cores_;
};

Failure Rehearsal::too_long() {
  return {Fault::argument,
          "the call has more than {} kernels and transfers, which are too many to predict; give "
          "it a smaller size, or a larger tile or device-memory",
          most_commands};
}

Rehearsal::Rehearsal(const MachineModel& model, Type type, bool by_weight)
    : model_(model),
      type_(type),
      host_(std::ranges::find_if(model.members, &DeviceModel::is_host) - model.members.begin()),
      tallies_(std::max(model.members.size(), host_ + 1)),
      scheduler_(model.members.size(), *this, [this](const Event& event) { record(event); }) {
  const Index cores = model.host.info.compute_units;
  Index panel_cores = cores;
  std::size_t last_resource = model.members.size();
  for (const DeviceModel& member : model.members) {
    const std::size_t index = actors_.size();
    Actor& actor = *actors_.emplace_back(
        std::make_unique<Actor>(*this, member, index, std::min(cores, member.info.compute_units)));
    Worker worker{index, &actor, member.budget, member.model, member.weight};
    worker.starves_others = member.is_host() && model.host_starves_gpus;
    worker.model.has_run.fill(true);  // It is the steady state that is predicted.
    scheduler_.attach(actor, type, worker);
    // Some steps of any call, such as those on halves and on pivots, count as f32.
    if (kernel_type_of(type) != Type::f32) scheduler_.attach(actor, Type::f32, worker);
    if (member.info.kind == DeviceKind::cpu) panel_cores = 1;
    last_resource = std::max(last_resource, member.link);
  }
  actors_.push_back(std::make_unique<Actor>(*this, model.host, actors_.size(), panel_cores));
  scheduler_.flow().attach_host(*actors_.back(), by_weight);
  loads_.resize(resource_of(last_resource + 1, lane_upload));
}

Rehearsal::~Rehearsal() = default;

void Rehearsal::run(Job& job) {
  scheduler_.start(job, time_);
  play();
}

void Rehearsal::run(std::shared_ptr<Call> call) {
  call->blas.starves_gpus = model_.host_starves_gpus;
  scheduler_.flow().submit(call);
  scheduler_.advance(time_);
  play();
}

void Rehearsal::run_on_host(Family family, double flops, double seconds) {
  time_ += seconds;
  record({.device = host_,
          .family = family,
          .seconds = seconds,
          .busy_seconds = seconds,
          .flops = flops});
}

void Rehearsal::start_counting() {
  zero_ = time_;
  std::ranges::fill(tallies_, Tally());
}

void Rehearsal::begin(Running command) {
  if (++commands_ > most_commands) throw too_long();
  command.start = time_;
  running_.push_back(std::move(command));
}

// From one command's end to the next, each runs as fast as its most wanted resource allows.
void Rehearsal::play() {
  while (!running_.empty()) {
    std::ranges::fill(loads_, 0);
    for (const Running& command : running_) {
      for (const Demand demand : command.demands) loads_[demand.resource] += demand.part;
    }
    for (Running& command : running_) {
      command.slowdown = 1;
      for (const Demand demand : command.demands) {
        if (demand.part > 0) command.slowdown = std::max(command.slowdown, loads_[demand.resource]);
      }
    }
    const auto remaining = [](const Running& command) { return command.left * command.slowdown; };
    const auto first = std::ranges::min_element(running_, {}, remaining);
    const double passed = remaining(*first);
    time_ += passed;
    Completion completion = first->completion;
    completion.seconds = time_ - first->start;
    running_.erase(first);
    for (Running& command : running_)
      command.left = std::max(0.0, command.left - passed / command.slowdown);
    scheduler_.complete(completion, time_);
  }
}

void Rehearsal::record(const Event& event) {
  Tally& tally = tallies_[event.device < model_.members.size() ? event.device : host_];
  if (event.flops > 0) ++tally.tasks[static_cast<std::size_t>(event.family)];
  tally.seconds[event.lane] += event.seconds;
  tally.bytes[event.lane] += event.bytes;
  tally.commands[event.lane].push_back(
      {std::max(0.0, seconds() - event.seconds), seconds(), event.seconds});
  tally.busy_seconds += event.busy_seconds;
  tally.flops += event.flops;
}

}  // namespace tessera
