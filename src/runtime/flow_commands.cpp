// How orders reach the devices, and what their completions change.
#include "runtime/flow.hpp"

namespace tessera {

void Flow::dispatch(std::size_t device) {
  Post& post = posts_[device];
  for (std::size_t lane = 0; lane < lane_count; ++lane) {
    if (post.running[lane] || post.lanes[lane].empty()) continue;
    const Order& order = post.lanes[lane].front();
    if (order.after > post.uploaded) continue;
    post.station->device->submit(order.command, sink_);
    post.station->begin_command(time_);
    post.running[lane] = true;
    ++in_flight_;
  }
}

void Flow::complete(const Completion& completion, double time) {
  time_ = time;
  for (std::size_t device = 0; device < posts_.size(); ++device) {
    Post& post = posts_[device];
    for (std::size_t lane = 0; lane < lane_count; ++lane) {
      if (!post.running[lane] || post.lanes[lane].front().command.ticket != completion.ticket)
        continue;
      Order order = std::move(post.lanes[lane].front());
      post.lanes[lane].pop_front();
      post.running[lane] = false;
      const BoundStep& bound = *order.command.step;
      // What the caller got wrong, or the host cannot do, is no fault of a device.
      const bool refused = completion.failed && (is_refusal(completion.fault) || device == host_);
      const bool faulty = completion.failed && !refused;
      const double flops = completion.failed || completion.declined ? 0 : bound.step.flops();
      if (completion.declined) order.chain->declined = order.chain->call->declined = true;
      if (refused && completion.fault == Fault::wrong) {
        blame(order.chain->came_from, completion);
      } else if (refused && !order.chain->error) {
        order.chain->error = shared(Failure(completion.fault, "{}", completion.error));
      }
      if (flops > 0) {
        order.chain->call->flops_done += flops;
        order.chain->call->offloaded |= device != host_;
      }
      if (flops > 0 && device != host_ && bound.step.kernel == Kernel::multiply &&
          bound.step.output.structure == Structure::general) {
        post.station->workers[bound.step.arithmetic()].model.observe(
            bound.family, bound.step.as_product().work(), completion.seconds);
      }
      observer_({.device = device,
                 .lane = order.command.lane,
                 .family = bound.family,
                 .seconds = completion.seconds,
                 .map_seconds = completion.map_seconds,
                 .busy_seconds = post.station->end_command(time),
                 .flops = flops,
                 .bytes = completion.bytes,
                 .peak_bytes = post.station->directory->peak_bytes(),
                 .failed = faulty,
                 .error = completion.error,
                 .state = faulty ? post.station->fail(completion.fault) : post.station->state});
      if (lane == lane_upload && !completion.failed) post.uploaded = completion.ticket;
      return end_order(device, order, completion);
    }
  }
}

// The host has found a device's result wrong, and has mended it.
void Flow::blame(std::size_t device, const Completion& completion) {
  if (device == host_) return;
  observer_({.device = device,
             .failed = true,
             .error = completion.error,
             .state = posts_[device].station->fail(completion.fault)});
}

// Also for an order that is dropped, which counts as failed.
void Flow::end_order(std::size_t device, Order& order, const Completion& completion) {
  for (Directory::Entry* entry : order.pins) posts_[device].station->directory->unpin(*entry);
  if (order.chain != nullptr) --order.chain->commands;
  const Kernel kernel = order.command.step->step.kernel;
  if (order.written_back != nullptr) end_download(device, order, completion);
  if (kernel == Kernel::to_device || kernel == Kernel::to_host)
    end_turn(*order.homes.front(), kernel == Kernel::to_device, completion);
  for (Store* store : order.homes) {
    --store->commands;
    retire_if_unused(*store);
  }
}

}  // namespace tessera
