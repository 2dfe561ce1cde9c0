#include "engine/matrix_registry.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "engine/call_scope.hpp"
#include "ops/tiled.hpp"

namespace tessera {
namespace {

// A caller that is this far ahead waits, so that a loop cannot queue without bound.
constexpr std::size_t most_calls = 512;
// So does one whose discarded matrices, which its calls still need, take this part of the memory.
constexpr Index discarded_part = 16;

bool has_room(const Flow& flow) {
  // One call runs while the next one's operands arrive.
  return flow.calls() < 2 || (flow.calls() < most_calls &&
                              flow.lingering_bytes() <= physical_memory() / discarded_part);
}

// A stage is at least one task.
double stages_of(const Call& call) {
  double stages = 0;
  for (const TileOperation& part : call.parts) {
    for (Index chain = 0; chain < part.chains; ++chain)
      stages += static_cast<double>(part.chain(chain).stages);
  }
  return stages;
}

Index bytes_for(Type type, Index rows, Index columns) {
  if (rows < 0 || columns < 0)
    throw Failure(Fault::argument, "a matrix cannot have {} rows and {} columns", rows, columns);
  const double bytes =
      static_cast<double>(rows) * static_cast<double>(columns) * static_cast<double>(size_of(type));
  // The kernel would promise it, and then kill the process as it is filled.
  if (bytes > static_cast<double>(physical_memory())) {
    throw Failure(Fault::memory, "a {} by {} matrix of {} takes {:.3g} bytes, but the host has {}",
                  rows, columns, name_of(type), bytes, physical_memory());
  }
  return rows * columns * size_of(type);
}

}  // namespace

Lease::~Lease() {
  if (!registry_->is_own()) {
    // Freeing it would call the parent's driver.
    keep_for_good(std::move(store_));
    return;
  }
  registry_->coordinator().release(*store_);
}

void Lease::move_to(MatrixRegistry& registry) {
  if (registry_ == &registry) return;
  if (!store_->is_settled() || store_->changes_hands() ||
      (store_->home.shared && !store_->home.survives_fork)) {
    throw Failure(Fault::device,
                  "the matrix lies in a device's memory, which a forked child cannot reach; map it "
                  "before the fork");
  }
  if (store_->home.shared) keep_for_good(std::make_shared<Store::Home>(store_->move_house(true)));
  store_->start_afresh();
  registry_ = &registry;
}

MatrixRegistry::MatrixRegistry(DeviceSet* device_set, const Configuration& configuration,
                               DeviceTotals& host_totals, const Progress& progress,
                               std::optional<Index> edge)
    : device_set_(device_set),
      configuration_(configuration),
      progress_(progress),
      blocking_(configuration, edge) {
  if (device_set == nullptr) {
    host_only_.log = configuration.log;
    host_only_.host_blas = configuration.host_blas;
    device_set_ = &own_device_set_.emplace(host_only_, host_totals, DeviceSet::Scope::host_only);
  }
  device_set_->start_flow();

  for (const DeviceSet::Member& member : device_set_->members()) {
    if (member.found != 0 && member.selected && member.weight > 0)
      blocking_.add(device_set_->found()[member.found], member.budget);
  }

  exit_wait_.emplace(
      [this] {
        const CallScope::Shield shield;
        wait_for_all(false);
      },
      ExitAction::Time::before_drivers);
}

MatrixRegistry::~MatrixRegistry() {
  exit_wait_.reset();
  if (submitted_ == 0) return;  // The flow may be at work for another, made at the same time.
  coordinator().wait([](const Flow& flow) { return flow.calls() == 0 && flow.in_flight() == 0; });
}

std::shared_ptr<Lease> MatrixRegistry::create(Type type, Index rows, Index columns) {
  const Index bytes = bytes_for(type, rows, columns);
  check_tiles(rows, columns, edge(), edge());
  Store::Home home;
  if (bytes > 0 && configuration_.memory != MemoryMode::copy && device_set_->offers(type)) {
    const std::vector<Worker> workers = devices(type);
    for (const Worker& worker : workers) {
      Device& device = *device_set_->members()[worker.index].device;
      // A card would read the host's memory over the link again and again. And memory that changes
      // hands would do so for every tile that another device, or a check, needs.
      if (!device.info().shares_host_memory || (device.svm_in_use() == SvmLevel::coarse &&
                                                (workers.size() > 1 || configuration_.verify))) {
        continue;
      }
      home = {.shared = device.allocate_shared(bytes),
              .device = worker.index,
              .survives_fork = device.info().kind == DeviceKind::cpu};
      if (home.shared) break;
    }
  }
  const bool shared = home.shared != nullptr;
  if (!shared) home.memory = allocate_zeros(bytes);
  std::byte* data = shared ? home.shared->data() : home.memory.get();
  const Matrix whole = Matrix::borrow(data, type, rows, columns, std::max<Index>(1, rows));
  const auto store = std::make_shared<Store>(whole, edge(), edge(), std::move(home));
  auto lease = std::make_shared<Lease>(*this, store);
  if (store->changes_hands()) {
    // Through the runtime, which copes with a device that fails or hangs at that.
    store->on_device = true;
    const auto call = std::make_shared<Call>(Call::mapping(store));
    call->parts = {tiled::reclaim(lease->grid(), false)};
    submit(call);
    wait(*call);
    if (call->abandoned) throw Failure(*call->error);
  }
  if (shared) std::memset(store->at_home(store->shape()).data, 0, static_cast<std::size_t>(bytes));
  return lease;
}

std::shared_ptr<Lease> MatrixRegistry::temporary(Type type, Index rows, Index columns,
                                                 Index tile_rows, Index tile_columns) {
  // Its pages are touched only by tiles that go home.
  Store::Home home{.memory = allocate_host(bytes_for(type, rows, columns))};
  const Matrix whole =
      Matrix::borrow(home.memory.get(), type, rows, columns, std::max<Index>(1, rows));
  return std::make_shared<Lease>(
      *this, std::make_shared<Store>(whole, std::max<Index>(1, tile_rows),
                                     std::max<Index>(1, tile_columns), std::move(home)));
}

std::shared_ptr<Lease> MatrixRegistry::borrow(const Matrix& matrix, Index tile_rows,
                                              Index tile_columns) {
  // Tiles of whole columns, as LU has them, are few beside the matrix however wide it is.
  if (tile_rows < matrix.rows())
    check_tiles(matrix.rows(), matrix.columns(), tile_rows, tile_columns);
  if (matrix.transposed) std::swap(tile_rows, tile_columns);
  return std::make_shared<Lease>(
      *this, std::make_shared<Store>(matrix, tile_rows, tile_columns, Store::Home{}));
}

void MatrixRegistry::prepare(Type type) {
  if (device_set_->offers(Type::f32)) device_set_->workers(type, progress_);
}

std::vector<Worker> MatrixRegistry::devices(Type type) {
  if (!device_set_->offers(type)) return {};
  std::vector<Worker> workers = device_set_->workers(type, progress_);
  std::erase_if(workers, [](const Worker& one) { return one.device->info().is_host(); });
  return workers;
}

std::size_t MatrixRegistry::device_named(const std::string& id, Type type) {
  if (id == "host") return the_host;
  std::string ids = "host";
  // One that has failed is still a right argument; its work goes elsewhere meanwhile.
  for (std::size_t index = 0; index < device_set_->members().size(); ++index) {
    const DeviceSet::Member& member = device_set_->members()[index];
    const DeviceInfo& info = device_set_->found()[member.found];
    if (member.found == 0 || !member.selected || member.weight == 0 || !info.has(type)) continue;
    if (info.id == id) return index;
    ids += ", " + info.id;
  }
  throw Failure(Fault::argument, "device is '{}', but this engine's devices for {} are {}", id,
                name_of(type), ids);
}

std::vector<std::string> MatrixRegistry::device_ids() const {
  std::vector<std::string> ids;
  ids.reserve(device_set_->members().size());
  for (const DeviceSet::Member& member : device_set_->members())
    ids.push_back(member.found != 0 && member.selected ? device_set_->found()[member.found].id
                                                       : "");
  return ids;
}

std::vector<std::shared_ptr<const Program>> MatrixRegistry::compile(const std::string& source,
                                                                    const std::string& name) {
  std::vector<std::shared_ptr<const Program>> programs;
  std::string errors;
  for (const Worker& worker : devices(Type::f32)) {
    Device& device = *device_set_->members()[worker.index].device;
    try {
      programs.push_back(device.compile(source, name));
    } catch (const Failure& failure) {
      if (failure.fault() == Fault::argument) throw;
      const std::string error = fmt::format("the kernel does not compile for device {}: {}",
                                            device.info().id, failure.what());
      configuration_.log(LogLevel::info, "{}", error);
      if (errors.empty()) errors = error;
    }
  }
  if (!programs.empty()) return programs;
  if (!errors.empty()) throw Failure(Fault::argument, "{}", errors);
  throw Failure(Fault::setting,
                "a kernel needs an OpenCL device, but this engine uses none; name one in the "
                "devices setting");
}

void MatrixRegistry::submit(const std::shared_ptr<Call>& call, FunctionRef<void(Flow&)> admit) {
  if (edge() < least_free_edge) check_tasks(stages_of(*call), edge());
  expect_exit_with_work();
  call->blas = device_set_->host_blas();
  call->mode = CallScope::mode().without_traps();
  wait_until([](const Flow& flow) { return has_room(flow); },
             [&] { progress_("waiting for the devices", -1); });
  coordinator().change([&](Flow& flow) {
    flow.submit(call, [&] {
      admit(flow);
      call->number = ++submitted_;
    });
  });
}

void MatrixRegistry::wait_until(FunctionRef<bool(const Flow&)> over, FunctionRef<void()> tick) {
  const std::atomic<bool>& interrupted = CallScope::interrupted();
  bool reached = false;
  coordinator().wait(
      [&](const Flow& flow) {
        reached = over(flow);
        return reached || interrupted;
      },
      tick);
  if (!reached) throw cancelled();
}

void MatrixRegistry::wait(const Call& call, const std::string& stage, double flops) {
  std::atomic<double> done = 0;
  wait_until(
      [&](const Flow&) {
        done = call.flops_done;
        return call.done;
      },
      [&] { progress_(stage, flops > 0 ? std::min(1.0, done / flops) : -1); });
}

std::uint64_t MatrixRegistry::latest_call() {
  std::uint64_t last = 0;
  coordinator().change([&](Flow&) { last = submitted_; });
  return last;
}

void MatrixRegistry::wait_for_users_of(const std::shared_ptr<Store>& store) {
  const std::uint64_t last = latest_call();
  const auto uses = [&](const std::shared_ptr<Call>& call) {
    return call->number <= last && std::ranges::count(call->stores, store) > 0;
  };
  wait_until(
      [&](const Flow& flow) {
        return store->calls == 0 || std::ranges::none_of(flow.open_calls(), uses);
      },
      [&] { progress_("waiting for the devices", -1); });
}

void MatrixRegistry::wait_for_all(bool reports) {
  const std::uint64_t last = latest_call();
  wait_until(
      [&](const Flow& flow) {
        return flow.calls() == 0 || flow.open_calls().front()->number > last;
      },
      [&] {
        if (reports) progress_("waiting for the devices", -1);
      });
}

}  // namespace tessera
