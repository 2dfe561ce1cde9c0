#include "engine/float_watch.hpp"

#include <algorithm>

#include "engine/call_scope.hpp"

namespace tessera {

void FloatWatch::keep_suitable(std::vector<Worker>& workers) {
  const auto is_unsuitable = [&](const Worker& worker) {
    const std::optional<int> floor =
        exponent_floor(worker.device->info(), product_.type(), CallScope::mode());
    if (!floor) return false;
    if (!least_exponent_) {
      ThreadPool pool(threads_for_pass(product_.a.bytes() + product_.b.bytes()));
      least_exponent_ = least_exponent_of(product_, pool);
    }
    return *least_exponent_ < *floor;
  };
  if (std::erase_if(workers, is_unsuitable) == 0 || !std::ranges::all_of(workers, &Worker::is_host))
    return;
  workers.clear();
  left_out_all_ = true;
}

void FloatWatch::note_old_elements(const Product& part) {
  if (depends_on_old_c(part) && !part.partial) met_.before |= specials_in(part.c);
}

void FloatWatch::raise_flags() const { CallScope::raise(flags_of(product_, met_)); }

}  // namespace tessera
