#include "commands/doctor_machine.hpp"

#include <fmt/core.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "system.hpp"
#include "terminal/text.hpp"

namespace tessera::cli {
namespace {

namespace fs = std::filesystem;
using Texts = std::vector<std::string>;

struct GpuVendor {
  const char* name;
  const char* pci_id;
  const char* opencl_names;  // parts of its devices' vendor, in lower case
  const char* library;
  const char* folders;  // where its library may be, besides the usual ones
  const char* kernel_driver;
  const char* fix;
};

constexpr std::array gpu_vendors{
    GpuVendor{"NVIDIA", "0x10de", "nvidia", "libnvidia-opencl.so.1",
              "/usr/local/nvidia/lib64:/usr/lib/*-linux-gnu/nvidia/current", "nvidia",
              "Install the OpenCL part of NVIDIA's driver (nvidia-opencl-icd on Debian). Start a "
              "container with --gpus all, and `compute` in NVIDIA_DRIVER_CAPABILITIES."},
    GpuVendor{"AMD", "0x1002", "amd:advanced micro", "libamdocl64.so",
              "/opt/rocm*/lib:/opt/rocm*/opencl/lib:/opt/amdgpu-pro/lib/*-linux-gnu", "amdgpu",
              "Install ROCm's OpenCL runtime (rocm-opencl-runtime). Start a container with "
              "--device /dev/kfd --device /dev/dri."},
    GpuVendor{
        "Intel", "0x8086", "intel", "libigdrcl.so",
        "/usr/lib/*-linux-gnu/intel-opencl:/usr/lib*/intel-opencl:/usr/local/lib/intel-opencl",
        "i915 or xe",
        "Install Intel's compute runtime (intel-opencl-icd on Debian and Ubuntu). Start a "
        "container with --device /dev/dri."}};

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

// Empty if it cannot be read.
std::string first_line(const std::string& path) {
  std::array<char, 4096> line{};
  if (is_file(path)) std::ifstream(path).getline(line.data(), line.size());
  return line.data();
}

bool mentions(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

class MachineExamination {
 public:
  MachineExamination(std::string root, const LoaderView& view,
                     const std::function<DriverAnswer(const std::string&)>& probe)
      : root_(std::move(root)), view_(view), probe_(probe) {}

  std::vector<Diagnosis> run() {
    for (const Registration& registration : view_.registered) check_registered(registration);
    for (const GpuVendor& vendor : gpu_vendors)
      find_unregistered(vendor.name, vendor.library, vendor.folders, Severity::problem);
    find_unregistered("Intel-CPU", "libintelocl.so",
                      "/opt/intel/oneapi/compiler/latest/lib:"
                      "/opt/intel/oneapi/compiler/latest/linux/lib/x64",
                      Severity::note);
    check_device_nodes();
    if (!view_.answered) return findings_;
    for (const std::string& device : paths_like(root_ + "/sys/bus/pci/devices/*"))
      check_gpu(device);
    if (view_.devices > 0) return findings_;
    add(Severity::problem, "opencl", view_.place,
        view_.registered.empty()
            ? "no OpenCL driver is registered there, so the host does all the work"
            : "no driver there offers a device, so the host does all the work",
        "Install the OpenCL driver of your GPU, or PoCL for the CPU (pocl-opencl-icd on Debian and "
        "Ubuntu)." +
            std::string(environment("OCL_ICD_VENDORS").empty()
                            ? ""
                            : " OCL_ICD_VENDORS hides the system's drivers: unset it."));
    return findings_;
  }

 private:
  void add(Severity severity, const char* topic, std::string subject, std::string text,
           std::string fix = "") {
    findings_.push_back({severity, topic, std::move(subject), std::move(text), std::move(fix)});
  }

  // An idle GPU beside one that works is often meant so, as that in a laptop's processor is.
  [[nodiscard]] Severity of_idle_gpu() const {
    return view_.gpu_vendors.empty() ? Severity::problem : Severity::note;
  }

  [[nodiscard]] bool is_listed(const DriverAnswer& answer) const {
    return std::ranges::any_of(answer.platforms, [&](const std::string& name) {
      return std::ranges::count(view_.platforms, trimmed(name)) > 0;
    });
  }

  static std::string fix_for(const Registration& driver, const std::string& error) {
    if (driver.library != trimmed(driver.library) || driver.library.ends_with('\r'))
      return fmt::format("Remove the blanks or the carriage return from {}.", driver.source);
    if (mentions(error, "GLIBCXX_") || mentions(error, "CXXABI_")) {
      const fs::path folder = fs::path(driver.library).parent_path();
      for (const fs::path& place : {folder, folder.parent_path()}) {
        if (place.empty() || !is_file(place / "libstdc++.so.6")) continue;
        return fmt::format("It needs the newer C++ library that came with it: export LD_PRELOAD={}",
                           (place / "libstdc++.so.6").string());
      }
      return "It needs a newer libstdc++.so.6: install one, or name one in LD_PRELOAD.";
    }
    if (mentions(error, "cannot open shared object") && !error.starts_with(driver.library))
      return "Install the library that it lacks, or add that one's folder to LD_LIBRARY_PATH.";
    return fmt::format("Install the driver again, or remove {}.", driver.source);
  }

  void check_registered(const Registration& driver) {
    const auto report = [&](Severity severity, std::string text, std::string fix = "") {
      add(severity, "driver", driver.source, std::move(text), std::move(fix));
    };
    if (driver.library.empty()) {
      return report(Severity::problem, "it is empty or cannot be read",
                    "Make it a readable file whose first line names a driver's library.");
    }
    const DriverAnswer answer = probe_(driver.library);
    if (!answer.error.empty()) {
      return report(Severity::problem,
                    fmt::format("{} does not load: {}", driver.library, answer.error),
                    fix_for(driver, answer.error));
    }
    const std::string name = answer.platforms.empty() ? driver.library : answer.platforms.front();
    if (answer.devices == 0 && name == "rusticl" && environment("RUSTICL_ENABLE").empty()) {
      report(Severity::note, "rusticl offers no device, since RUSTICL_ENABLE is not set",
             "To use it, export RUSTICL_ENABLE=radeonsi for AMD, iris for Intel, nouveau for "
             "NVIDIA, or llvmpipe for the CPU.");
    } else if (answer.devices == 0) {
      report(Severity::note, name + " finds no device of its kind");
    } else if (view_.answered && !is_listed(answer)) {
      report(Severity::problem, name + " has devices, but the OpenCL loader does not list it",
             "Use a loader that reads this registration (ocl-icd-libopencl1 on Debian and Ubuntu "
             "reads .icd files). Two versions of one driver cannot share a process: keep one.");
    } else {
      report(Severity::ok, fmt::format("{}, with {} device{}", name, answer.devices,
                                       answer.devices == 1 ? "" : "s"));
    }
  }

  void find_unregistered(const std::string& vendor, const std::string& library,
                         const std::string& folders, Severity severity) {
    const std::string stem = library.substr(0, library.find('.'));
    const auto names_it = [&](const Registration& one) { return mentions(one.library, stem); };
    if (std::ranges::any_of(view_.registered, names_it)) return;
    Texts places = split(environment("LD_LIBRARY_PATH"), ':');
    for (const std::string& folder : split(folders + ":/usr/lib/*-linux-gnu:/usr/lib*", ':'))
      places.push_back(root_ + folder);
    for (const std::string& place : places) {
      const Texts found =
          place.empty() ? Texts() : paths_like(fmt::format("{}/{}", place, library));
      if (found.empty()) continue;
      const DriverAnswer answer = probe_(found.front());
      if (is_listed(answer)) return;  // by a loader that looks in other places
      std::string text = "this driver is installed, but no .icd file registers it";
      if (!answer.error.empty()) {
        text += ", and it does not load: " + answer.error;
      } else if (answer.devices == 0) {
        text += ", and it finds no device";
      }
      std::error_code ignored;
      return add(
          answer.devices > 0 ? severity : Severity::note, "unregistered-driver", found.front(),
          text,
          fmt::format("Write its path into {}/{}.icd. Without the right to, put that file in "
                      "a folder of your own, and name the folder in OCL_ICD_VENDORS.",
                      fs::is_directory(view_.place, ignored) ? view_.place : "/etc/OpenCL/vendors",
                      lowered(vendor)));
    }
  }

  void check_device_nodes() {
    for (const char* pattern : {"nvidiactl", "nvidia-uvm", "nvidia[0-9]*", "kfd", "dri/renderD*"}) {
      for (const std::string& node : paths_like(root_ + "/dev/" + pattern)) {
        struct stat status{};
        if (stat(node.c_str(), &status) != 0 || access(node.c_str(), R_OK | W_OK) == 0) continue;
        const std::string reason = std::strerror(errno);
        const group* owners = getgrgid(status.st_gid);
        const std::string name =
            owners != nullptr ? owners->gr_name : std::to_string(status.st_gid);
        const bool group_helps = (status.st_mode & 060) == 060 && status.st_gid != 0 &&
                                 status.st_gid != getegid() && group_member(status.st_gid) == 0;
        add(of_idle_gpu(), "device-node", node, "this user cannot read and write it: " + reason,
            group_helps
                ? fmt::format("Join its group with `sudo usermod -aG {} $USER`, and log in again. "
                              "Start a container with --group-add {}.",
                              name, status.st_gid)
                : "Have the administrator open it to a group of yours, by a udev rule. A container "
                  "or a batch job must be given the device when it starts.");
      }
    }
  }

  void check_gpu(const std::string& device) {
    // Display controllers, and processing accelerators such as AMD's Instinct.
    const std::string kind = first_line(device + "/class");
    const std::string id = first_line(device + "/vendor");
    const auto* vendor =
        std::ranges::find_if(gpu_vendors, [&](const GpuVendor& one) { return id == one.pci_id; });
    if (vendor == gpu_vendors.end()) return;
    if (!kind.starts_with("0x03") && !(kind.starts_with("0x12") && id == "0x1002")) return;

    std::error_code unbound;
    const std::string driver = fs::read_symlink(device + "/driver", unbound).filename();
    const auto report = [&](const std::string& text, std::string fix) {
      add(of_idle_gpu(), "gpu", "PCI " + fs::path(device).filename().string(),
          fmt::format("this {} GPU {}", vendor->name, text), std::move(fix));
    };
    const std::string load =
        fmt::format("Install and load the {} kernel driver.", vendor->kernel_driver);
    if (driver.empty()) return report("has no kernel driver", load);
    if (driver == "vfio-pci") return report("is set aside for virtual machines by vfio-pci", load);
    for (const std::string& listed : view_.gpu_vendors) {
      for (const std::string& name : split(vendor->opencl_names, ':')) {
        if (mentions(lowered(listed), name)) return;
      }
    }
    report(fmt::format("has the kernel driver {}, but no OpenCL driver offers it", driver),
           driver == "nouveau" ? load + ' ' + vendor->fix : vendor->fix);
  }

  std::string root_;
  const LoaderView& view_;
  const std::function<DriverAnswer(const std::string&)>& probe_;
  std::vector<Diagnosis> findings_;
};

}  // namespace

std::vector<Diagnosis> examine_machine(
    const std::string& root, const LoaderView& view,
    const std::function<DriverAnswer(const std::string& library)>& probe) {
  return MachineExamination(root, view, probe).run();
}

}  // namespace tessera::cli
