// What a device's lanes do with a command: one of a streamed task, or a step on tiles that stay.
#include <algorithm>
#include <utility>

#include "backends/opencl/device.hpp"
#include "backends/shared/commit.hpp"
#include "backends/shared/verify.hpp"
#include "core/clock.hpp"
#include "sys/host_memory.hpp"

namespace tessera::opencl {
namespace {

Range whole_band(const Matrix& c) { return {-c.columns(), c.rows() + c.columns()}; }

// The values of row minus column that the stored triangle has within a tile.
Range stored_band(const Matrix& c) {
  const Range all = whole_band(c);
  if (c.stored_part() != Overlap::some) return all;
  const Index diagonal = c.region.columns.first - c.region.rows.first;
  return c.lower ? Range{diagonal, all.end() - diagonal}
                 : Range{all.first, diagonal + 1 - all.first};
}

Address address_of(const Buffer* buffer) {
  return buffer == nullptr ? Address{} : static_cast<const TileBuffer*>(buffer)->address();
}

}  // namespace

void OpenclDevice::execute(const Command& command, Completion& completion) {
  const auto lock = context_->enter();
  context_->guard().pass([] {});
  try {
    if (command.step) {
      execute_step(command, completion);
    } else if (command.lane == lane_upload) {
      upload(command, completion);
    } else if (command.lane == lane_compute) {
      compute(command);
    } else {
      download(command, completion);
    }
  } catch (...) {
    // What was enqueued before the failure must be over before its memory is given back.
    clFinish(queues_[command.lane]());
    throw;
  }
}

void OpenclDevice::upload(const Command& command, Completion& completion) {
  const Matrix source = source_of(command.task.product, command.role);
  const Family family = command.task.family;
  const TileForm form = form_of(family, source.type, command.role);
  const Address to = address_of(command.buffers[command.role]);
  if (const std::optional<Operand> visible = in_place(source, family)) {
    pack(lane_upload, family, source, *visible, form, to);
  } else {
    memory_->upload(queues_[lane_upload], TileCopy(source, form), to, completion);
  }
}

void OpenclDevice::compute(const Command& command) {
  const Product& tile = command.task.product;
  const Family family = command.task.family;
  const Box work = tile.item(0).work();
  const auto operand = [&](Role role, const Matrix& matrix) -> Operand {
    if (command.buffers[role] == nullptr) return in_place(matrix, family).value_or(Operand{});
    const Address address = address_of(command.buffers[role]);
    // The substitution counts whole elements, and a GEMM their parts.
    const Index height = family == Family::triangular ? tile.c.rows() : work.rows.count;
    if (role == role_c) return {address, 0, height, false, height * work.columns.count};
    const TileCopy copy(source_of(tile, role), form_of(family, tile.type(), role));
    return {address, 0, copy.leading_dimension(), matrix.transposed, copy.item_stride()};
  };
  const Launch launch{.m = work.rows.count,
                      .n = work.columns.count,
                      .k = work.depth.count,
                      .alpha = tile.kernel_alpha().real(),
                      .accumulate = !command.task.opens,
                      .a = operand(role_a, tile.a),
                      .b = operand(role_b, tile.b),
                      .c = operand(role_c, tile.c),
                      .scratch = address_of(command.buffers[role_scratch]),
                      .items = tile.c.items.count,
                      .parts = parts_of(tile.type()),
                      .wanted = command.checked ? whole_band(tile.c) : stored_band(tile.c)};
  if (family == Family::triangular) {
    triangular_->run(queues_[lane_compute], tile, launch, false);
  } else {
    kernels(family, tile.type()).multiply(queues_[lane_compute], launch);
  }
}

// Calls `write` inside the guard. With `whole_bytes` it does so once, when they have all arrived.
Memory::Taker OpenclDevice::guarded_taker(Memory::Taker write,
                                          std::optional<Index> whole_bytes) const {
  return [&guard = context_->guard(), write = std::move(write), whole_bytes,
          gathered = std::shared_ptr<std::byte>()](const std::byte* data, Range bytes) mutable {
    guard.pass([&] {
      if (!whole_bytes || bytes.count == *whole_bytes) return write(data, bytes);
      if (!gathered) gathered = allocate_host(*whole_bytes);
      std::copy_n(data, bytes.count, gathered.get() + bytes.first);
      if (bytes.end() == *whole_bytes) write(gathered.get(), {0, *whole_bytes});
    });
  };
}

// Commits the sum, counting the columns as they are written.
void OpenclDevice::download(const Command& command, Completion& completion) {
  const Product& tile = command.task.product;
  const Index column = tile.sum_column_bytes();
  const auto write = [&](const std::byte* data, Range bytes) {
    if (command.checked && !is_product(*command.checked, data, tile.c.rows(),
                                       info().input_rounding(tile.type()), pool_))
      throw wrong_result();
    const Range columns{bytes.first / column, bytes.count / column};
    // The tile of a solve arrives in one piece.
    if (const std::optional<int> floor = exponent_floor(info(), tile.type(), command.mode);
        floor && command.below_unknowns) {
      const Index rows = tile.c.rows();
      const Matrix unknowns = Matrix::borrow(data, tile.type(), rows, columns.count, rows);
      completion.declined = least_exponent_in(unknowns, pool_) - *command.below_unknowns < *floor;
      if (completion.declined) return;
    }
    const UnderMode mode(command.mode);
    completion.specials |= commit(data, tile, columns, pool_);
    completion.columns_committed = bytes.end() / column;
  };
  memory_->download(
      queues_[lane_download], address_of(command.buffers[role_c]), tile.sum_bytes(),
      column * (tile.is_batch() ? tile.c.columns() : 1),
      guarded_taker(write, command.all_or_nothing ? std::optional(tile.sum_bytes()) : std::nullopt),
      completion);
}

void OpenclDevice::pack(Lane lane, Family family, const Matrix& source, const Operand& from,
                        TileForm form, const Address& to) {
  const std::lock_guard lock(packing_);
  kernels(family, source.type).pack(queues_[lane], from, source.rows(), source.columns(), form, to);
}

Located OpenclDevice::locate(const Matrix& view, const Place& place) const {
  if (place.buffer != nullptr)
    return {view,
            {address_of(place.buffer), place.offset, place.leading_dimension, view.transposed}};
  const auto& home = *static_cast<const HomeBuffer*>(view.home);
  return {view,
          {home.address(), (view.data - home.data()) / size_of(view.type), view.leading_dimension,
           view.transposed}};
}

void OpenclDevice::execute_step(const Command& command, Completion& completion) {
  const BoundStep& bound = *command.step;
  const Lane lane = command.lane;
  const Step& step = bound.step;
  if (step.kernel == Kernel::to_device || step.kernel == Kernel::to_host) {
    SharedBuffer& home = *step.output.home;
    const double start = now();
    step.kernel == Kernel::to_device ? home.to_device() : home.to_host();
    completion.map_seconds = now() - start;
  } else if (lane == lane_upload) {
    const Matrix& view = step.operands[0];
    const TileCopy copy = bound.output.formed
                              ? TileCopy(view.transpose(bound.role == role_b),
                                         form_of(bound.family, view.type, bound.role))
                              : TileCopy(view, {.encoding = Encoding::stored});
    memory_->upload(queues_[lane], copy, address_of(bound.output.buffer), completion);
  } else if (lane == lane_download) {
    download_tile(bound, completion);
  } else if (const std::optional<int> floor = exponent_floor(info(), step, command.mode)) {
    completion.declined = !compute_above(*floor, bound);
  } else {
    compute_step(bound);
  }
}

Exponents OpenclDevice::exponents_of_input(const BoundStep& bound, std::size_t input) {
  const Matrix& view = bound.step.operands.at(input);
  const Place& place = bound.inputs.at(input);
  if (!place.formed) return elementwise_->exponents(queues_[lane_compute], locate(view, place));
  // A form has the same real numbers, and zeros, in one run.
  const Role role = input == 0 ? role_a : role_b;
  const Type real = real_of(view.type);
  const TileCopy form(view.transpose(role == role_b), form_of(bound.family, view.type, role));
  const Index count = form.bytes() / size_of(real);
  return elementwise_->exponents(
      queues_[lane_compute],
      {Matrix::borrow(nullptr, real, count, 1, count), {address_of(place.buffer), 0, count}});
}

// Returns whether all of its terms are above the floor. If not, its output is not to be used.
bool OpenclDevice::compute_above(int floor, const BoundStep& bound) {
  const Step& step = bound.step;
  const auto of_output = [&] {
    return elementwise_->exponents(queues_[lane_compute], locate(step.output, bound.output));
  };
  std::array<Exponents, most_inputs> inputs;
  for (std::size_t input = 0; input < step.input_count; ++input)
    inputs.at(input) = exponents_of_input(bound, input);
  const Exponents before = needs_output_before(step) ? of_output() : Exponents();
  if (least_exponent_of(step, inputs, before, {}) < floor) return false;
  compute_step(bound);
  return !needs_output_after(step) || least_exponent_of(step, inputs, before, of_output()) >= floor;
}

void OpenclDevice::download_tile(const BoundStep& bound, Completion& completion) {
  const Matrix& home = bound.step.output;
  const Index size = size_of(home.type);
  const auto write = [&](const std::byte* data, Range bytes) {
    scatter(data, {bytes.first / size, bytes.count / size}, home, pool_);
    completion.elements_written = bytes.end() / size;
  };
  memory_->download_in_use(
      queues_[lane_download], address_of(bound.inputs[0].buffer), home.bytes(), size,
      guarded_taker(write, bound.all_or_nothing ? std::optional(home.bytes()) : std::nullopt),
      completion);
}

void OpenclDevice::multiply_tiles(const BoundStep& bound) {
  const Product tile = bound.step.as_product();
  const Box work = tile.work();
  const auto operand = [&](Role role) {
    Operand found = locate(bound.step.operands[role], bound.inputs[role]).operand;
    if (bound.inputs[role].formed) {
      found.leading_dimension =
          TileCopy(source_of(tile, role), form_of(bound.family, tile.type(), role))
              .leading_dimension();
    }
    return found;
  };
  const Index parts = parts_of(tile.type());
  Operand c = locate(tile.c, bound.output).operand;
  c.offset *= parts;
  c.leading_dimension *= parts;
  kernels(bound.family, tile.type())
      .multiply(queues_[lane_compute], {.m = work.rows.count,
                                        .n = work.columns.count,
                                        .k = work.depth.count,
                                        .alpha = tile.alpha.real(),
                                        .accumulate = bound.step.accumulates,
                                        .a = operand(role_a),
                                        .b = operand(role_b),
                                        .c = c,
                                        .scratch = address_of(bound.scratch),
                                        .parts = parts,
                                        .wanted = stored_band(tile.c)});
}

void OpenclDevice::compute_step(const BoundStep& bound) {
  const Step& step = bound.step;
  const cl::CommandQueue& queue = queues_[lane_compute];
  if (step.kernel == Kernel::multiply) return multiply_tiles(bound);
  std::vector<Located> inputs;
  for (const Matrix& view : step.inputs())
    inputs.push_back(locate(view, bound.inputs[inputs.size()]));
  const Located output = locate(step.output, bound.output);
  if (bound.output.formed) {
    const Located source = inputs[0].transpose(bound.role == role_b);
    const TileForm form = form_of(bound.family, source.view.type, bound.role);
    if (source.view.is_plain())
      return pack(lane_compute, bound.family, source.view, source.operand, form,
                  output.operand.address);
    elementwise_->encode(queue, source, form, output.operand.address);
  } else if (step.kernel == Kernel::substitute) {
    Launch launch{};
    launch.a = launch.c = output.operand;
    launch.b = inputs[0].operand;
    triangular_->run(queue, step.as_product(), launch, step.operands[0].conjugated);
  } else if (step.kernel == Kernel::custom) {
    run_custom(queue, *step.custom->program_for(*this), *step.custom, inputs, output);
  } else {
    elementwise_->run(queue, step, inputs, output);
  }
}

}  // namespace tessera::opencl
