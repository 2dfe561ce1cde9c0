#include "engine/float_watch.hpp"

#include <algorithm>

#include "engine/call_scope.hpp"

namespace tessera {

void FloatWatch::keep_suitable(std::vector<Worker>& workers) {
  const auto is_unsuitable = [&](const Worker& worker) {
    const std::optional<int> floor =
        exponent_floor(worker.device->info(), product_.type(), CallScope::mode());
    if (!floor) return false;
    if (!smallness_) {
      ThreadPool pool(threads_for_pass(product_.a.bytes() + product_.b.bytes()));
      smallness_ = smallness_of(product_, pool);
    }
    return declined_ || smallness_->least < *floor;
  };
  const auto is_the_host = [](const Worker& worker) { return worker.device->info().is_host(); };
  if (std::erase_if(workers, is_unsuitable) == 0 || !std::ranges::all_of(workers, is_the_host))
    return;
  workers.clear();
  left_out_all_ = true;
}

void FloatWatch::before(Job& job) const {
  job.mode = CallScope::mode().without_traps();
  if (smallness_) job.below_unknowns = smallness_->below_unknowns;
}

void FloatWatch::after(const Job& job) {
  declined_ |= job.declined;
  met_.after |= job.specials.after;
  // The old elements that a partial sum meets are other partial sums.
  if (!job.product.partial) met_.before |= job.specials.before;
}

void FloatWatch::note_old_elements(const Product& part) {
  if (depends_on_old_c(part) && !part.partial) met_.before |= specials_in(part.c);
}

void FloatWatch::raise_flags() const { CallScope::raise(flags_of(product_, met_)); }

}  // namespace tessera
