// Picks the device for a chain.
#include <algorithm>

#include "runtime/flow.hpp"

namespace tessera {
namespace {

// Bytes a second of an element-wise kernel. These are not measured: they only weigh such a kernel
// against the link, which is far slower than the first and about the second.
constexpr double card_memory_rate = 2e11;
constexpr double host_memory_rate = 1e10;
// A tile that moves tends to move back, so a move counts twice.
constexpr double move_penalty = 2;

std::uint64_t bit_of(std::size_t device) { return std::uint64_t{1} << (device % 64); }

// Tiles are cut for the first devices, and one that is added later may take less.
Index longest_loop(const Step& step) {
  if (step.kernel == Kernel::multiply) return step.as_product().work().depth.count;
  if (step.kernel == Kernel::swap_rows) return step.operands[0].rows();
  return step.kernel == Kernel::reduce ? step.operands[0].columns() : 0;
}

double kernel_seconds(const Worker& worker, const Step& step) {
  const Profile& profile = worker.model.fastest();
  if (step.kernel == Kernel::none) return 0;
  if (step.kernel == Kernel::multiply || step.kernel == Kernel::substitute)
    return worker.model.kernel_seconds(profile, step.as_product().work());
  const double rate =
      worker.device->info().shares_host_memory ? host_memory_rate : card_memory_rate;
  const auto views = static_cast<double>(step.input_count + 1);
  return profile.launch_seconds +
         views * step.flops() * static_cast<double>(size_of(step.arithmetic())) / rate;
}

}  // namespace

// Null if the device takes no such chains of its own accord.
const Worker* Flow::worker_of(std::size_t device, Type type) const {
  const auto is_host = [](const Post& post) {
    return post.station->device != nullptr && post.station->device->info().is_host();
  };
  const Post* post = &posts_[device];
  if (device == host_) {
    post = &*std::ranges::find_if(posts_, is_host);
  } else if (is_host(*post)) {
    return nullptr;
  }
  const Worker& worker = post->station->workers[type];
  const bool stays = !post->station->lost || post->station->smaller_budget > 0;
  return worker.device != nullptr && stays ? &worker : nullptr;
}

// Plays the chain through on each device, after what that has been given.
std::vector<Flow::Estimate> Flow::estimate(const Chain& chain) const {
  std::vector<Estimate> estimates(posts_.size());
  for (std::size_t device = 0; device < posts_.size(); ++device)
    estimates[device].end = time_ + std::max(0.0, posts_[device].backlog);

  const auto bring = [&](const Version& input, Index bytes, Type type, std::size_t device) {
    const Store& store = *input.store;
    const bool visible = device == host_ || (store.home.shared && store.home.device == device);
    const bool homeward =
        input.at_home || store.is_borrowed() || (input.expected_on & bit_of(host_));
    if ((input.expected_on & bit_of(device)) != 0 || (visible && homeward)) return 0.0;
    double seconds = visible ? 0 : worker_of(device, type)->model.fastest().upload_seconds(bytes);
    for (std::size_t other = 0; other < host_ && !homeward; ++other) {
      const Worker* holder = worker_of(other, type);
      if (holder != nullptr && (input.expected_on & bit_of(other)) != 0)
        return seconds + holder->model.fastest().download_seconds(bytes);
    }
    return seconds;
  };
  const auto play = [&](const Step& step, bool first) {
    const Type type = step.arithmetic();
    for (std::size_t device = 0; device < posts_.size(); ++device) {
      Estimate& estimate = estimates[device];
      const Worker* worker = worker_of(device, type);
      estimate.flops += step.flops();
      estimate.possible &=
          worker != nullptr && longest_loop(step) <= worker->device->info().max_depth &&
          (step.custom == nullptr || step.custom->program_for(*worker->device) != nullptr);
      if (!estimate.possible) continue;
      double moving = 0;
      const auto await = [&](const Version& input, Index bytes) {
        if (input.state == Version::State::pending)
          estimate.end = std::max(estimate.end, input.expected_at);
        moving += bring(input, bytes, type, device);
      };
      if (first && chain.plan.updates) await(*chain.old(), chain.plan.tile->bytes());
      for (const Matrix& view : step.inputs()) {
        if (!chain.owns(view)) await(*chain.version_of(view), view.bytes());
      }
      const double kernel = kernel_seconds(*worker, step);
      estimate.computing += kernel;
      estimate.seconds += std::max(kernel, moving);
      estimate.end += kernel + move_penalty * moving;
    }
  };
  bool first = true;
  for (Index stage = 0; stage < chain.plan.stages - (chain.plan.ends_on_host ? 1 : 0); ++stage) {
    chain.for_steps(stage, [&](const Step& step) { play(step, std::exchange(first, false)); });
  }
  return estimates;
}

// Whether the host's threads would starve cards that are at work, and together far faster.
bool Flow::host_stands_back(const Chain& chain, std::span<const Estimate> estimates) const {
  if (!chain.call->blas.starves_gpus) return false;
  bool at_work = false;
  double lead = 0;
  for (std::size_t device = 0; device < host_; ++device) {
    const Estimate& estimate = estimates[device];
    if (!estimate.possible || !(estimate.computing > 0)) continue;
    at_work |= posts_[device].backlog > 1e-9;  // more than rounding leaves
    lead += estimates[host_].computing / estimate.computing;
  }
  return at_work && lead > far_faster;
}

void Flow::place(Chain& chain, std::optional<std::size_t> wish) {
  const std::vector<Estimate> estimates = estimate(chain);
  const TileChain& plan = chain.plan;
  const Matrix subject = plan.tile ? *plan.tile : chain.steps_of(0).front().operands[0];
  const Type type = chain.steps_of(0).back().arithmetic();
  // A chain is sent to the host when a device cannot hold it.
  const bool banished = wish == host_;
  if (!banished) {
    if (const auto owner = chain.call->store_of(subject).owner_of(subject.region)) wish = owner;
    if (plan.device) wish = plan.device;
  }
  if (wish == the_host || (plan.ends_on_host && plan.stages == 1)) wish = host_;

  chain.device = host_;
  if (banished || (wish == host_ ? !chain.call->custom : wish && estimates[*wish].possible)) {
    chain.device = *wish;
  } else {
    std::optional<double> best;
    for (std::size_t device = 0; device < posts_.size(); ++device) {
      const Estimate& estimate = estimates[device];
      if (!estimate.possible || (device == host_ && host_stands_back(chain, estimates))) continue;
      // The rest of its group will follow it, and find most of their inputs there.
      const auto chains = static_cast<double>(wish ? 1 : plan.group_size);
      const double score = by_weight_ ? (posts_[device].dealt + chains * estimate.flops) /
                                            worker_of(device, type)->weight
                                      : estimate.end + (chains - 1) * estimate.computing;
      if (best && *best <= score) continue;
      best = score;
      chain.device = device;
    }
  }
  if (chain.call->custom && chain.device == host_ && !chain.error) {
    chain.error = shared(
        Failure(Fault::device, "no OpenCL device is left that can run the kernel on these tiles"));
  }

  chain.came_from = chain.device;
  Post& post = posts_[chain.device];
  const Estimate& estimate = estimates[chain.device];
  chain.seconds = estimate.seconds;
  post.backlog += estimate.seconds;
  post.dealt += estimate.flops;
  for_inputs(chain, [&](Version* input) { input->expected_on |= bit_of(chain.device); });
  if (Version* output = chain.output) {
    const Store& store = *output->store;
    const bool at_home = store.home.shared && store.home.device == chain.device && !plan.updates;
    output->expected_on = plan.ends_on_host ? 0 : bit_of(chain.device);
    if (at_home || plan.ends_on_host) output->expected_on |= bit_of(host_);
    output->expected_at = estimate.end;
  }
}

}  // namespace tessera
