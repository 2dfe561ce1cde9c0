#include "runtime/simulator.hpp"

#include <utility>

namespace tessera {

class Simulator::Virtual final : public Device {
 public:
  Virtual(Simulator& simulator, std::size_t index, SimulatedDevice description)
      : simulator_(simulator), index_(index), description_(std::move(description)) {}

  [[nodiscard]] const DeviceInfo& info() const override { return description_.info; }
  [[nodiscard]] MemoryMode memory_mode() const override {
    return info().kind == DeviceKind::host ? MemoryMode::host : MemoryMode::copy;
  }
  [[nodiscard]] std::vector<Family> families(Type /*type*/) const override {
    return {description_.actual.family};
  }
  [[nodiscard]] Footprint footprint(const Product& tile, Family /*family*/) const override {
    if (memory_mode() == MemoryMode::host) return {0, 0, tile.partial ? tile.c.bytes() : 0, 0};
    return {tile.a.bytes(), tile.b.bytes(), tile.c.bytes(), 0};
  }
  std::unique_ptr<Buffer> allocate(Index /*bytes*/) override { return std::make_unique<Buffer>(); }

  void submit(const Command& command, CompletionSink& /*sink*/) override {
    const Profile& profile = description_.actual;
    const Product& tile = command.task.product;
    Completion completion;
    completion.ticket = command.ticket;
    if (command.lane == lane_compute) {
      completion.seconds = profile.kernel_seconds(tile.work());
    } else {
      completion.bytes = footprint(tile, profile.family)[command.role];
      completion.seconds = command.lane == lane_upload ? profile.upload_seconds(completion.bytes)
                                                       : profile.download_seconds(completion.bytes);
    }
    simulator_.pending_.emplace(simulator_.time_ + completion.seconds,
                                Pending{index_, command, completion});
  }

 private:
  Simulator& simulator_;
  std::size_t index_;
  SimulatedDevice description_;
};

Simulator::Simulator(std::span<const SimulatedDevice> devices, Observer observer, Effect effect)
    : effect_(std::move(effect)),
      scheduler_(devices.size(), *this, observer ? std::move(observer) : [](const Event&) {}) {
  for (const SimulatedDevice& description : devices) {
    const std::size_t index = devices_.size();
    Virtual& device = *devices_.emplace_back(std::make_unique<Virtual>(*this, index, description));
    for (const Type type : real_types) {
      if (!description.info.has(type)) continue;
      scheduler_.attach(device, type,
                        {index, &device, description.budget, {{description.believed}}});
    }
  }
}

Simulator::~Simulator() = default;

std::vector<Worker> Simulator::workers(Type type) const { return scheduler_.workers(type); }

double Simulator::run(std::span<Job* const> jobs) {
  const double start = time_;
  for (Job* job : jobs) scheduler_.start(*job, time_);
  while (!pending_.empty()) {
    auto next = pending_.extract(pending_.begin());
    Pending& ending = next.mapped();
    time_ = next.key();
    if (effect_) effect_(ending.device, ending.command, ending.completion);
    scheduler_.complete(ending.completion, time_);
  }
  return time_ - start;
}

// The virtual devices report through `pending_`, so that exceptions reach the caller of `run`.
void Simulator::complete(const Completion& /*completion*/) noexcept {}

}  // namespace tessera
