#include "exchange.hpp"

#include <fmt/core.h>

#include <map>
#include <new>
#include <tessera/error.hpp>
#include <utility>

namespace tessera::mpi {
namespace {

constexpr std::align_val_t cache_line{64};

bool serves(const Spread& from, const Place& sender, const Place& receiver) {
  const auto reaches = [&](const Deal& deal) {
    return !deal.replicated || sender.*deal.by == receiver.*deal.by;
  };
  return reaches(from.rows) && reaches(from.columns);
}

}  // namespace

std::byte* Workspace::reserve(Index bytes) {
  if (bytes <= bytes_) return memory_;
  release();
  memory_ = static_cast<std::byte*>(operator new(bytes, cache_line, std::nothrow));
  if (memory_ == nullptr) {
    throw Error(TESSERA_OUT_OF_MEMORY,
                fmt::format("there is no memory for a panel of {} bytes; use more ranks, or "
                            "narrower panels with tessera_mpi_grid_set_panel",
                            bytes));
  }
  bytes_ = bytes;
  grid_.count_workspace(bytes);
  return memory_;
}

Block Workspace::block(const Block& like, Index rows, Index columns) {
  return like.alike(reserve(rows * columns * size_of(like.type)), rows, columns);
}

void Workspace::release() {
  operator delete(memory_, cache_line);
  grid_.count_workspace(-bytes_);
  memory_ = nullptr;
  bytes_ = 0;
}

bool Exchange::Parcel::travels_in_place() const {
  return how == Merge::replace && elements.is_rectangle() && elements.rectangle().contiguous();
}

Block Exchange::Parcel::packed_at(std::byte* memory) const {
  return elements.block.alike(memory, elements.rows.count(), elements.columns.count());
}

// The elements of `block`, this rank's share of `own`, that are in the peer's share of `other`.
Selection Exchange::shared_with(const Block& block, const Spread& own, const Spread& other,
                                const Place& peer) const {
  const Place here = grid_.here();
  return {block, own.rows.of(here).positions_of(other.rows.of(peer)),
          own.columns.of(here).positions_of(other.columns.of(peer))};
}

// Each rank starts with its successor, so that they do not all send to the same one at once. Peers
// that want the same elements share a parcel.
void Exchange::plan_sends(const Spread& from, const Block& source, const Spread& to) {
  const Place here = grid_.here();
  std::map<std::pair<int, int>, std::size_t> parcel_for_hands;
  for (int step = 1; step < grid_.size(); ++step) {
    const Place peer = grid_.place_of((here.rank + step) % grid_.size());
    if (!serves(from, here, peer)) continue;
    const auto [entry, is_new] = parcel_for_hands.try_emplace(
        {to.rows.hand_of(peer), to.columns.hand_of(peer)}, outgoing_.size());
    if (is_new) outgoing_.push_back({shared_with(source, from, to, peer), Merge::replace, {}});
    outgoing_[entry->second].peers.push_back(peer.rank);
  }
}

void Exchange::plan_receives(const Spread& from, const Spread& to, const Block& target, Merge how) {
  const Place here = grid_.here();
  for (int rank = 0; rank < grid_.size(); ++rank) {
    const Place peer = grid_.place_of(rank);
    if (rank == here.rank || !serves(from, peer, here)) continue;
    incoming_.push_back({shared_with(target, to, from, peer), how, {rank}});
  }
}

void Exchange::move(const Spread& from, const Block& source, const Spread& to, const Block& target,
                    Merge how) {
  const Place here = grid_.here();
  plan_sends(from, source, to);
  plan_receives(from, to, target, how);
  Round::Copy own{shared_with(source, from, to, here), shared_with(target, to, from, here), how};
  if (!own.from.empty()) copies_.push_back(std::move(own));
}

Block Exchange::fetch(const Spread& from, const Block& source, const Spread& to, Workspace& room) {
  const Place here = grid_.here();
  const Index rows = to.rows.of(here).count();
  const Index columns = to.columns.of(here).count();
  const Selection held = shared_with(source, from, to, here);
  if (held.is_rectangle() && held.rows.count() == rows && held.columns.count() == columns) {
    plan_sends(from, source, to);
    return held.rectangle();
  }
  const Block target = room.block(source, rows, columns);
  move(from, source, to, target);
  return target;
}

Round Exchange::plan() {
  Index staged = 0;
  for (std::vector<Parcel>* parcels : {&outgoing_, &incoming_}) {
    std::erase_if(*parcels, [](const Parcel& parcel) { return parcel.elements.empty(); });
    for (const Parcel& parcel : *parcels) {
      if (!parcel.travels_in_place()) staged += parcel.packed_at(nullptr).bytes();
    }
  }
  std::byte* unused = staging_.reserve(staged);
  const auto address = [&](const Parcel& parcel, std::vector<Message>& messages) {
    const bool in_place = parcel.travels_in_place();
    const Block wire = in_place ? parcel.elements.rectangle() : parcel.packed_at(unused);
    if (!in_place) unused += wire.bytes();
    for (const int peer : parcel.peers) messages.push_back({wire.data, wire.bytes(), peer});
    return all_of(wire);
  };

  Round round;
  round.after = std::exchange(copies_, {});
  for (Parcel& parcel : std::exchange(outgoing_, {})) {
    Selection wire = address(parcel, round.sends);
    if (!parcel.travels_in_place())
      round.before.push_back({std::move(parcel.elements), std::move(wire), Merge::replace});
  }
  for (Parcel& parcel : std::exchange(incoming_, {})) {
    Selection wire = address(parcel, round.receives);
    if (!parcel.travels_in_place())
      round.after.push_back({std::move(wire), std::move(parcel.elements), parcel.how});
  }
  grid_.make_room(round.sends, round.receives);
  return round;
}

void Round::run(Grid& grid) const {
  for (const Copy& copy : before) merge(copy.from, copy.to, copy.how);
  grid.exchange(sends, receives);
  for (const Copy& copy : after) merge(copy.from, copy.to, copy.how);
}

}  // namespace tessera::mpi
