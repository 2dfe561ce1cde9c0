# test_distributed.py runs it under mpirun. Its spies must be seen by the libraries.
executable('ranks', 'failures.cpp', 'resources.cpp', 'results.cpp', 'scattered.cpp', 'spies.cpp',
  '../conformance/elements.cpp',
  include_directories: '..',
  dependencies: [tessera_mpi_dep, doctest_main_dep, dl_dep],
  cpp_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
  export_dynamic: true,
  override_options: cold_code)

# Python loads it locally, as it does an extension module.
if scalapack_dep.found()
  shared_module('scalapack_user', 'scalapack_user.c', dependencies: [scalapack_dep, dl_dep])
endif
