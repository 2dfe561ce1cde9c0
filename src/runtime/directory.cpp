#include "runtime/directory.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/shortage.hpp"

namespace tessera {
namespace {

constexpr std::uint64_t spare_lifetime = 4;  // in jobs
constexpr Index least_idle_limit = Index{256} << 20;
constexpr Index searched_tiles = 64;

}  // namespace

std::size_t Directory::Hash::operator()(const Key& key) const {
  std::uint64_t hash = key.region.matrix * role_count + key.role;
  for (const Index part : {key.region.rows.first, key.region.columns.first}) {
    hash = (hash ^ (hash >> 29)) * 0x9e3779b97f4a7c15 + static_cast<std::uint64_t>(part);
  }
  return hash;
}

Directory::Entry* Directory::find(const Key& key) {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : &found->second;
}

bool Directory::has_room_for(std::span<const Need> needs) const {
  Index pinned = pinned_bytes_;
  for (const Need& need : needs) {
    const auto found = entries_.find(need.key);
    const bool repeated = &*std::ranges::find(needs, need.key, &Need::key) != &need;
    if (!repeated && (found == entries_.end() || found->second.pins == 0))
      pinned += size_class(need.bytes);
  }
  return pinned <= budget_;
}

bool Directory::reserve(std::span<const Need> needs, std::span<Grant> grants) {
  if (!has_room_for(needs)) return false;
  grants = grants.first(needs.size());
  std::ranges::transform(needs, grants.begin(),
                         [&](const Need& one) { return Grant{find(one.key)}; });

  // What is here already is pinned first, so that making room cannot take it.
  evicted_ = false;
  for (const auto& [entry, fresh] : grants) {
    if (entry != nullptr) take(*entry);
  }
  try {
    for (std::size_t index = 0; index < needs.size(); ++index) {
      const auto& [key, wanted, job, placed, transient] = needs[index];
      Grant& grant = grants[index];
      if (grant.entry == nullptr && holds(key)) pin(*(grant.entry = find(key)));
      if (grant.entry == nullptr) {
        const Index bytes = size_class(wanted);
        std::list<Entry*> place(1);
        Entry entry{key, job, obtain(bytes), bytes, 1, place.begin(), transient};
        grant = {&entries_.emplace(key, std::move(entry)).first->second, true};
        place.front() = grant.entry;
        pinned_.splice(pinned_.end(), place);
        pinned_bytes_ += bytes;
      }
      grant.entry->placed = placed;
    }
  } catch (...) {
    for (const Grant& grant : grants) {
      if (grant.entry != nullptr) unpin(*grant.entry);
    }
    // They were never filled, so no later step may find them.
    for (std::size_t index = 0; index < needs.size(); ++index) {
      if (grants[index].fresh) discard(needs[index].key);
    }
    throw;
  }
  return true;
}

void Directory::discard(const Key& key) {
  Entry* entry = find(key);
  if (entry != nullptr && entry->pins == 0) drop(*entry);
}

void Directory::rename(Entry& entry, const Key& key) {
  auto node = entries_.extract(Key(entry.key));
  node.key() = entry.key = key;
  entries_.insert(std::move(node));
}

void Directory::unplace(const Key& key) {
  Entry* entry = find(key);
  if (entry == nullptr || !std::exchange(entry->placed, false) || entry->pins > 0) return;
  idle_.splice(idle_.end(), idle_placed_, entry->position);
}

std::unique_ptr<Buffer> Directory::obtain(Index bytes) {
  while (true) {
    if (auto spare = spares_.extract(bytes)) return std::move(spare.mapped().buffer);
    if (allocated_bytes_ + bytes <= budget_) break;
    make_room(bytes);
  }
  std::unique_ptr<Buffer> buffer;
  refused_bytes_ = bytes;
  try {
    buffer = device_.allocate(bytes);
  } catch (const Failure&) {
    // Other programs may hold part of the device, so the budget can be more than there is.
    if (allocated_bytes_ == pinned_bytes_) throw;
    release_idle();
    buffer = device_.allocate(bytes);
  }
  allocated_bytes_ += std::exchange(refused_bytes_, 0);
  peak_bytes_ = std::max(peak_bytes_, allocated_bytes_);
  return buffer;
}

// Frees one buffer. Handing one on whole is far cheaper than releasing it and allocating another,
// and does not fragment the driver's heap, so among the older tiles one of the right size goes
// first.
void Directory::make_room(Index bytes) {
  const auto stale = std::ranges::find_if(
      spares_, [&](const auto& spare) { return spare.second.since < jobs_ended_; });
  const auto older_end =
      std::next(idle_.begin(), std::min<Index>(searched_tiles, ceil_div(std::ssize(idle_), 2)));
  const auto fitting = std::ranges::find(idle_.begin(), older_end, bytes, &Entry::bytes);
  if (stale != spares_.end()) {
    release(stale);
  } else if (fitting != older_end) {
    evicted_ = true;
    drop(**fitting);
  } else if (!spares_.empty()) {
    release(spares_.begin());
  } else {
    evicted_ = true;
    drop(*(idle_.empty() ? idle_placed_ : idle_).front());
  }
}

void Directory::take(Entry& entry) {
  if (entry.pins++ > 0) return;
  pinned_.splice(pinned_.end(), idle_list(entry), entry.position);
  pinned_bytes_ += entry.bytes;
  if (entry.job != 0) --idle_of_jobs_;
}

void Directory::make_idle(Entry& entry) noexcept {
  entry.pins = 0;
  pinned_bytes_ -= entry.bytes;
  idle_list(entry).splice(idle_list(entry).end(), pinned_, entry.position);
  if (entry.job != 0) ++idle_of_jobs_;
}

void Directory::unpin(Entry& entry) noexcept {
  if (--entry.pins > 0) return;
  make_idle(entry);
  if (entry.transient) drop(entry);
}

void Directory::unpin_all() noexcept {
  while (!pinned_.empty()) make_idle(*pinned_.front());
  // A buffer may have been lost on its way into an entry.
  allocated_bytes_ = refused_bytes_ = 0;
  for (const auto& [key, entry] : entries_) allocated_bytes_ += entry.bytes;
  for (const auto& [bytes, spare] : spares_) allocated_bytes_ += bytes;
}

void Directory::drop(Entry& entry) noexcept {
  idle_list(entry).erase(entry.position);
  if (entry.job != 0) --idle_of_jobs_;
  if (runs_short(
          [&] { spares_.emplace(entry.bytes, Spare{std::move(entry.buffer), jobs_ended_}); }))
    allocated_bytes_ -= entry.bytes;
  entries_.erase(Key(entry.key));
}

void Directory::release(std::multimap<Index, Spare>::iterator spare) {
  allocated_bytes_ -= spare->first;
  spares_.erase(spare);
}

void Directory::end_job(std::uint64_t job) {
  auto position = idle_.end();
  for (std::size_t unseen = idle_of_jobs_; unseen > 0;) {
    Entry& entry = **std::prev(position);
    if (entry.job != 0) --unseen;
    entry.job == job ? drop(entry) : void(--position);
  }
  ++jobs_ended_;
  // An engine may now rest for hours, while others need the device.
  const Index idle_limit = std::max(device_.info().memory_bytes / 16, least_idle_limit);
  for (auto next = spares_.begin(); next != spares_.end();) {
    const auto spare = next++;
    const bool hoarding = pinned_bytes_ == 0 && allocated_bytes_ > idle_limit;
    if (hoarding || jobs_ended_ - spare->second.since > spare_lifetime) release(spare);
  }
}

void Directory::release_idle() noexcept {
  while (!idle_.empty()) drop(*idle_.front());
  while (!idle_placed_.empty()) drop(*idle_placed_.front());
  while (!spares_.empty()) release(spares_.begin());
}

}  // namespace tessera
