project('tessera', 'c', 'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'c_std=c99', 'buildtype=release', 'warning_level=2',
                    'libdir=lib', 'unity=on', 'unity_size=20'])

cpp = meson.get_compiler('cpp')
add_project_arguments('-DCL_TARGET_OPENCL_VERSION=300', '-DCL_HPP_TARGET_OPENCL_VERSION=300',
                      '-DCL_HPP_MINIMUM_OPENCL_VERSION=110', language: ['c', 'cpp'])

# GCC takes each source of a unity file for a header, where this warning would be right.
add_project_arguments(cpp.get_supported_arguments('-Wno-subobject-linkage'), language: 'cpp')

# Optimising takes most of a build's time, so only the library's calls get all of it. Loops over a
# command's matrices are warm, and what reads settings or writes text and JSON is cold.
optimises = get_option('optimization') in ['2', '3']
warm_code = optimises ? ['optimization=2'] : []
cold_code = optimises ? ['optimization=1'] : []

threads_dep = dependency('threads')
dl_dep = dependency('dl')
fmt_dep = dependency('fmt')
json_dep = dependency('nlohmann_json')
opencl_dep = dependency('OpenCL')
clblast_dep = dependency('clblast', required: get_option('clblast'))
# A project that builds Tessera as its subproject gets these parts only if it enables them.
inner = meson.is_subproject()
cli_option = get_option('cli').disable_auto_if(inner)
cli11_dep = dependency('CLI11', required: cli_option)
zlib_dep = dependency('zlib', required: cli_option)
zip_dep = dependency('libzip', version: '>=1.6', required: cli_option)
has_utfcpp = cli11_dep.found() and cpp.has_header('utf8cpp/utf8.h', required: cli_option)
# The commands are built if CLI11 counts as found.
if not (zlib_dep.found() and zip_dep.found() and has_utfcpp)
  cli11_dep = dependency('', required: false)
endif
mpi_option = get_option('mpi').disable_auto_if(inner)
mpi_package = get_option('mpi_package')
mpi_dep = dependency('', required: false)
if mpi_package == '' and mpi_option.allowed()
  mpi_dep = dependency('mpi', language: 'c', required: false, include_type: 'system')
endif
# Meson's own search may know only Open MPI and Intel's.
if mpi_option.allowed() and not mpi_dep.found()
  mpi_dep = dependency(mpi_package == '' ? 'mpich' : mpi_package, required: mpi_option,
    not_found_message: 'No MPI: install one, or name its pkg-config file with -Dmpi_package',
    include_type: 'system')
endif
doctest_dep = dependency('doctest', required: get_option('tests').disable_auto_if(inner))
if clblast_dep.found()
  add_project_arguments('-DTESSERA_HAVE_CLBLAST', language: 'cpp')
endif

public_include = include_directories('src/include')
# For the front ends, which see the public headers and src/common.
common_include = include_directories('src/include', 'src')
private_include = include_directories('src', '.')

subdir('src')
if mpi_dep.found()
  subdir('src/mpi')
endif
# A sanitized module would not load, and those builds are configured while pip is still at work.
if get_option('python') or get_option('b_sanitize') == 'none'
  subdir('src/python')
endif
subdir('benchmarks')
if cli11_dep.found()
  subdir('machines')
  subdir('src/cli')
endif
subdir('packaging')
subdir('examples')
if doctest_dep.found()
  subdir('tests')
endif
