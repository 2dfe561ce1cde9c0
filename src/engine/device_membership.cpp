// How devices leave a device set and join it.
#include <algorithm>

#include "engine/device_set.hpp"

namespace tessera {

void DeviceSet::select(Member& member) {
  const DeviceInfo& info = found_[member.found];
  if (member.found != 0 && !member.selected)
    member.totals->trace_to(host_totals_.trace, info.id, info.name);
  member.selected = true;
}

std::size_t DeviceSet::member_named(const std::string& id) const {
  std::string ids;
  for (std::size_t index = 0; index < members_.size(); ++index) {
    if (members_[index].found == 0) continue;
    const std::string& own = found_[members_[index].found].id;
    if (own == id) return index;
    ids += (ids.empty() ? "" : ", ") + own;
  }
  throw Failure(Fault::argument, "device is '{}', but the usable OpenCL devices are: {}", id,
                ids.empty() ? "none" : ids);
}

void DeviceSet::add(const std::string& id, const Progress& progress) {
  const std::size_t index = member_named(id);
  Member& member = members_[index];
  const std::lock_guard changing(changing_);
  if (member.selected && member.state == DeviceState::working) return;
  const auto is_unlike = [&](const Member& other) {
    return other.selected && !are_alike(found_[other.found], found_[member.found]);
  };
  if (configuration_.reproducible && std::ranges::any_of(members_, is_unlike)) {
    throw Failure(Fault::setting,
                  "reproducible is set, and device {} is not like the engine's others", id);
  }

  std::vector<Type> types;
  {
    const std::lock_guard lock(preparing_);
    // What it had must be gone before its threads may touch anything again.
    coordinator_.remove(index);
    Revival* revival = member.modes.empty() ? nullptr : member.modes.front()->revival();
    if (revival != nullptr && !revival->revive())
      throw Failure(Fault::device, "device {} has still not answered", id);
    member.state = DeviceState::working;
    member.warned = false;
    member.calibrated = {};
    select(member);
    coordinator_.restore(index);
    for (const Type type : kernel_types) {
      if (prepared_[type].exchange(false)) types.push_back(type);
    }
  }
  for (const Type type : types) workers(type, progress);
}

void DeviceSet::remove(const std::string& id) {
  const std::size_t index = member_named(id);
  const std::lock_guard changing(changing_);
  if (!members_[index].selected) return;
  // Not while it is being measured.
  const std::lock_guard lock(preparing_);
  DeviceState working = DeviceState::working;
  members_[index].state.compare_exchange_strong(working, DeviceState::removed);
  coordinator_.remove(index);
}

bool DeviceSet::has_failures() const {
  return std::ranges::any_of(members_, [](const Member& one) { return one.totals->failures > 0; });
}

Selection DeviceSet::present_selection() const {
  Selection present = selection_;
  present.states.resize(found_.size());
  for (const Member& member : members_) {
    if (member.found == 0 || !member.selected) continue;
    const DeviceState state = member.state;
    present.states[member.found] = state;
    present.reasons[member.found] = state == DeviceState::working   ? ""
                                    : state == DeviceState::removed ? "it has been removed"
                                                                    : "it has been set aside";
  }
  return present;
}

void DeviceSet::observe(const Event& event) {
  Member& member = members_[event.device];
  member.totals->record(event);
  if (!event.failed) return;
  const DeviceInfo& info = found_[member.found];
  // Commands that were under way may fail too, but one warning says it all.
  if (event.state == DeviceState::working) {
    configuration_.log(member.warned.exchange(true) ? LogLevel::info : LogLevel::warn,
                       "device {} ({}) ran out of memory, and goes on with less: {}", info.id,
                       info.name, event.error);
    return;
  }
  const bool known = member.state.exchange(event.state) > DeviceState::removed;
  configuration_.log(known ? LogLevel::info : LogLevel::warn,
                     "device {} ({}) failed, and its work is redone elsewhere: {}", info.id,
                     info.name, event.error);
}

}  // namespace tessera
