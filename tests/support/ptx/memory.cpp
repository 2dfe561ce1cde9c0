// Loads, stores, atomics and asynchronous copies, and the checks of each access.
#include <algorithm>
#include <cstring>

#include "machine.hpp"

namespace ptx {
namespace {

constexpr Stamp thread_mask = (1 << thread_bits) - 1;
constexpr std::byte not_a_number{0xff};

std::string thread_name(int thread) {
  return thread < several_threads ? "thread " + std::to_string(thread) : "some thread";
}

std::string access_name(Access access, int thread) {
  return thread_name(thread) + (access == Access::read ? " reads " : " writes ");
}

[[noreturn]] void report_stray(const char* what, const Region* region, Access access, Bits address,
                               std::size_t bytes, int thread) {
  std::string text = what + (": " + access_name(access, thread)) + std::to_string(bytes);
  if (region == nullptr) throw Error(text + " bytes at the address " + std::to_string(address));
  throw Error(text + " bytes at byte " +
              std::to_string(static_cast<std::int64_t>(address - region->start)) + " of " +
              region->name + ", which has " + std::to_string(region->bytes));
}

// Constants are in global memory here.
Space take_space(Statement& statement) {
  if (statement.take("param")) return Space::parameter;
  if (!statement.take_any({"global", "const"}).empty()) return Space::global;
  if (!statement.take_any({"shared", "shared::cta"}).empty()) return Space::shared;
  return statement.take("local") ? Space::local : Space::generic;
}

void note_store(Code& code, Space space, std::size_t bytes) {
  for (const Space each : {Space::global, Space::shared}) {
    std::size_t& smallest = code.smallest_store[static_cast<std::size_t>(each)];
    if (space == each || space == Space::generic) smallest = std::min(smallest, bytes);
  }
}

struct Address {
  Address(const Statement& statement, std::size_t operand)
      : base(statement.slot(operand)), offset(statement.operands[operand].offset) {}
  [[nodiscard]] Bits of(const Warp& warp, int lane) const { return warp[base][lane] + offset; }

  Slot base;
  Bits offset;
};

template <Access Kind, class Word>
Action transfer(Space space, Address address, const std::vector<Slot>& slots, Type type) {
  return [=, extend = Extension(type)](Warp& warp, Mask mask) {
    const std::size_t bytes = slots.size() * sizeof(Word);
    for_lanes(mask, [&](int lane) {
      std::byte* data =
          warp.memory
              .touch(Kind, space, address.of(warp, lane), bytes, bytes, warp.first_thread + lane)
              .data;
      for (const Slot slot : slots) {
        auto word = static_cast<Word>(warp[slot][lane]);
        if constexpr (Kind == Access::read) {
          std::memcpy(&word, data, sizeof word);
          warp[slot][lane] = extend(word);
        } else {
          std::memcpy(data, &word, sizeof word);
        }
        data += sizeof word;
      }
    });
  };
}

template <Access Kind>
Action transfer(Statement& statement, Code& code) {
  const Space space = take_space(statement);
  const Type type = statement.take_type();
  statement.take_any({"v2", "v4"});
  statement.take_any({"nc", "volatile"});
  const Address address(statement, Kind == Access::read ? 1 : 0);
  const std::vector<Slot>& slots = statement.operands.at(Kind == Access::read ? 0 : 1).slots;
  if (Kind == Access::write) note_store(code, space, slots.size() * type.bits / 8);
  if (type.bits == 8) return transfer<Kind, std::uint8_t>(space, address, slots, type);
  if (type.bits == 16) return transfer<Kind, std::uint16_t>(space, address, slots, type);
  if (type.bits == 32) return transfer<Kind, std::uint32_t>(space, address, slots, type);
  return transfer<Kind, std::uint64_t>(space, address, slots, type);
}

Bits combined(std::string_view operation, Type type, Bits old, Bits term) {
  if (operation == "or") return old | term;
  if (operation == "add") return old + term;
  // At the top of a word, with its sign flipped, a signed number orders as an unsigned one.
  const auto rank = [&](Bits x) {
    return (x << (64 - type.bits)) ^ (type.kind == 's' ? Bits{1} << 63 : 0);
  };
  return (rank(term) < rank(old)) == (operation == "min") ? term : old;
}

Action atomic(Statement& statement, Code& code) {
  const Space space = take_space(statement);
  const std::string_view operation = statement.take_any({"or", "add", "min", "max"});
  const Type type = statement.take_type();
  if (operation.empty() || type.kind == 'f') return {};
  const std::size_t bytes = type.bits / 8;
  note_store(code, space, bytes);
  // `red` is `atom` without a result.
  const std::size_t results = statement.name == "atom" ? 1 : 0;
  return [=, result = statement.slot(0), address = Address(statement, results),
          term = statement.slot(results + 1)](Warp& warp, Mask mask) {
    for_lanes(mask, [&](int lane) {
      const Place place = warp.memory.touch(Access::atomic, space, address.of(warp, lane), bytes,
                                            bytes, warp.first_thread + lane);
      Bits old = 0;
      std::memcpy(&old, place.data, bytes);
      const Bits value = combined(operation, type, old, warp[term][lane]);
      std::memcpy(place.data, &value, bytes);
      if (results > 0) warp[result][lane] = old;
    });
  };
}

// The bytes arrive at once, but nothing may touch them before the thread has waited for them.
Action start_copy(Statement& statement, Code& code) {
  if (take_space(statement) != Space::global || take_space(statement) != Space::shared) return {};
  statement.take_any({"ca", "cg"});
  statement.take_any({"L2::64B", "L2::128B", "L2::256B"});
  const Bits bytes = statement.constant(2);
  note_store(code, Space::shared, bytes);
  return [=, to = Address(statement, 0), from = Address(statement, 1),
          count = statement.slot(statement.operands.size() - 1)](Warp& warp, Mask mask) {
    for_lanes(mask, [&](int lane) {
      const int thread = warp.first_thread + lane;
      const Bits present = static_cast<std::uint32_t>(warp[count][lane]);
      if (present > bytes) throw Error("a copy has more bytes at its source than it takes");
      const Place place =
          warp.memory.touch(Access::write, Space::shared, to.of(warp, lane), bytes, bytes, thread);
      std::memset(place.data, 0, bytes);
      const Bits source = from.of(warp, lane);
      if (present > 0 || source % bytes != 0) {
        std::memcpy(
            place.data,
            warp.memory.touch(Access::read, Space::global, source, present, bytes, thread).data,
            present);
      }
      std::fill_n(place.history, place.units, History{copy_under_way, 0});
      warp.copies.push_back({place, lane, warp.committed_groups[lane]});
    });
  };
}

// To other threads, a copy is a write at the time of the wait.
void await_copies(Warp& warp, Mask mask, Bits groups_left) {
  std::erase_if(warp.copies, [&](const Copy& copy) {
    if ((mask >> copy.lane & 1) == 0 ||
        copy.group + groups_left >= warp.committed_groups[copy.lane])
      return false;
    std::fill_n(copy.to.history, copy.to.units,
                History{warp.memory.stamp(warp.first_thread + copy.lane), 0});
    return true;
  });
}

void commit_copies(Warp& warp, Mask mask) {
  for_lanes(mask, [&](int lane) { ++warp.committed_groups[lane]; });
}

Action asynchronous_copy(Statement& statement, Code& code) {
  if (statement.take("commit_group")) return commit_copies;
  if (statement.take("wait_group")) {
    return
        [left = statement.constant(0)](Warp& warp, Mask mask) { await_copies(warp, mask, left); };
  }
  if (!statement.take("wait_all")) return start_copy(statement, code);
  return [](Warp& warp, Mask mask) {
    commit_copies(warp, mask);
    await_copies(warp, mask, 0);
  };
}

}  // namespace

Action memory_action(Statement& statement, Code& code) {
  if (statement.name == "ld") return transfer<Access::read>(statement, code);
  if (statement.name == "st") return transfer<Access::write>(statement, code);
  if (statement.name == "atom" || statement.name == "red") return atomic(statement, code);
  if (statement.name == "cp" && statement.take("async")) return asynchronous_copy(statement, code);
  return {};
}

Memory::Memory(const Kernel& kernel, const std::vector<Argument>& arguments, std::size_t threads) {
  const Code& code = *kernel.code;
  for (const Variable& variable : code.variables) {
    Region& region = add(code, variable, threads);
    std::ranges::copy(variable.initial, region.own.begin());
  }
  for (std::size_t index = 0; index < kernel.parameters.size(); ++index) {
    const Parameter& parameter = kernel.parameters[index];
    const Argument& argument = arguments.at(index);
    std::byte* const value = regions_[index].data;
    if (parameter.points_to == Space::parameter) {
      if (argument.value.size() != parameter.bytes) throw Error("an argument has the wrong size");
      std::ranges::copy(argument.value, value);
      continue;
    }
    const std::string name = "argument " + std::to_string(index);
    Bits address = 0;
    if (parameter.points_to == Space::shared) {
      address = add(code, {name, Space::shared, argument.bytes, parameter.alignment, {}}, 1).start;
    } else if (argument.memory != nullptr) {
      // Arguments in one allocation have one history.
      if (std::ranges::count(regions_, argument.memory, &Region::data) == 0) {
        constexpr std::size_t buffer_alignment = 512;
        add(code, {name, Space::global, argument.bytes, buffer_alignment, {}}, 0).data =
            argument.memory;
      }
      address =
          std::ranges::find(regions_, argument.memory, &Region::data)->start + argument.offset;
    }
    std::memcpy(value, &address, parameter.bytes);
  }
}

// With no threads, the caller has the bytes.
Region& Memory::add(const Code& code, const Variable& variable, std::size_t threads) {
  Region& region = regions_.emplace_back();
  region.name = variable.name;
  region.space = variable.space;
  region.start = start_of(regions_.size() - 1, variable.space, variable.alignment);
  region.bytes = variable.bytes;
  if (variable.space != Space::local) threads = std::min<std::size_t>(threads, 1);
  region.own.resize(threads * variable.bytes);
  region.data = region.own.data();
  if (variable.space == Space::global || variable.space == Space::shared) {
    region.unit_shift =
        std::countr_zero(code.smallest_store[static_cast<std::size_t>(variable.space)]);
    // Pages of it that stay untouched cost nothing.
    region.history.reset(static_cast<History*>(
        std::calloc((variable.bytes >> region.unit_shift) + 1, sizeof(History))));
    if (!region.history) throw std::bad_alloc();
  }
  return region;
}

void Memory::begin_block() {
  begin_epoch();
  block_epoch_ = epoch_;
  for (Region& region : regions_) {
    if (region.space != Space::shared && region.space != Space::local) continue;
    std::ranges::fill(region.own, not_a_number);
    if (region.history)
      std::fill_n(region.history.get(), (region.bytes >> region.unit_shift) + 1, History{});
  }
}

void Memory::begin_epoch() {
  if (++epoch_ == copy_under_way >> thread_bits) throw Error("the launch has too many barriers");
}

// Nothing orders two blocks, and only a barrier orders two threads of one.
bool Memory::is_unordered(Stamp earlier, Stamp now) const {
  const Stamp epoch = earlier >> thread_bits;
  return earlier != 0 && earlier != now && (epoch >= epoch_ || epoch < block_epoch_);
}

Place Memory::touch(Access access, Space space, Bits address, std::size_t bytes,
                    std::size_t alignment, int thread) {
  if (space == Space::shared || space == Space::local) address &= 0xffffffff;
  const Bits number = (address >> 40 != 0 ? address >> 40 : address >> 20) - 1;
  Region* const region = number < regions_.size() ? &regions_[number] : nullptr;
  if (region == nullptr || (space != region->space && space != Space::generic))
    report_stray("out of bounds", nullptr, access, address, bytes, thread);
  const Bits offset = address - region->start;
  if ((address & (alignment - 1)) != 0)
    report_stray("misaligned", region, access, address, bytes, thread);
  if (offset >= region->bytes || offset + bytes > region->bytes)
    report_stray("out of bounds", region, access, address, bytes, thread);
  if (region->space == Space::local) return {region->data + thread * region->bytes + offset, {}, 0};
  if (!region->history) return {region->data + offset, {}, 0};

  const Bits first = offset >> region->unit_shift;
  const Place place{region->data + offset, &region->history[first],
                    ((offset + bytes - 1) >> region->unit_shift) - first + 1};
  const Stamp now = stamp(access == Access::atomic ? atomically : thread);
  for (History* unit = place.history; unit != place.history + place.units; ++unit) {
    const bool both_atomic = access == Access::atomic && (unit->write & thread_mask) == atomically;
    if (is_unordered(unit->write, now) && !both_atomic)
      report_race(*region, offset, access, unit->write, true, thread);
    if (access != Access::read) {
      if (is_unordered(unit->read, now))
        report_race(*region, offset, access, unit->read, false, thread);
      // Another block's atomic write stays on record.
      if (!is_unordered(unit->write, now)) unit->write = now;
    } else if (!is_unordered(unit->read, now)) {
      unit->read = now;
    } else if (unit->read >> thread_bits == epoch_) {
      unit->read = stamp(several_threads);
    }
  }
  return place;
}

void Memory::report_race(const Region& region, Bits offset, Access access, Stamp earlier,
                         bool was_write, int thread) const {
  const std::string what =
      access_name(access, thread) + "byte " + std::to_string(offset) + " of " + region.name;
  if (earlier == copy_under_way)
    throw Error("unfinished copy: " + what + " before the wait for its cp.async");
  const bool other_block = earlier >> thread_bits < block_epoch_;
  throw Error(
      "race: " + what + ", which " +
      (other_block ? "another block" : thread_name(static_cast<int>(earlier & thread_mask))) +
      (was_write ? " wrote" : " read") + (other_block ? "" : " since the last barrier"));
}

}  // namespace ptx
