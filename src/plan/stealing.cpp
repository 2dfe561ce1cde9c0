#include "plan/stealing.hpp"

#include <algorithm>

namespace tessera {

std::optional<Share> place_chain(const Product& product, const Share& chain, double owner_seconds,
                                 const Worker& taker, const Directory& directory,
                                 double taker_seconds) {
  // The owner's time counts kernels alone and the taker's allows no overlap, so doubt leaves the
  // plan as it is. Otherwise a slow device could make a fast one wait.
  const Profile& profile = taker.model.fastest();
  const double least =
      taker.model.correction * product.work(chain.box).flops() / profile.best_rate();
  if (taker_seconds + least >= owner_seconds) return std::nullopt;

  std::optional<Share> share = adopt_chain(product, chain, taker);
  if (!share) return std::nullopt;
  const Box tile = share->first_tile();
  const Task first{.product = product.part(tile), .family = share->family, .chain_box = chain.box};
  const Footprint bytes = taker.device->footprint(first.product, first.family);
  const double tasks = chain.box.flops() / tile.flops();
  const double steps =
      static_cast<double>(chain.box.depth.count) / static_cast<double>(tile.depth.count);

  // The first tile of a panel stands for all of it.
  double upload = 0;
  for (const Role role : {role_a, role_b}) {
    if (!directory.holds(first, role)) upload += profile.upload_seconds(bytes[role]);
  }
  const double seconds =
      tasks * (upload + taker.model.kernel_seconds(profile, product.work(tile))) +
      tasks / steps * profile.download_seconds(bytes[role_c]);
  if (taker_seconds + seconds >= owner_seconds) return std::nullopt;
  share->lookahead = taker.device->info().runs_on_host_cores() ? 0 : steps * upload;
  return share;
}

}  // namespace tessera
