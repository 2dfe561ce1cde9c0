test('commands', executable('commands_test',
  'measuring.cpp', 'routine_checks.cpp', 'wording.cpp',
  dependencies: [commands_dep, doctest_main_dep], override_options: unoptimised))

# Tests name it as the host's BLAS. Its other routines are OpenBLAS's.
shared_module('careless_blas', 'careless_blas.c',
  link_args: ['-Wl,--push-state,--no-as-needed,-lopenblas,--pop-state'])

# Tests put it in the place of NVIDIA's libraries.
shared_module('mock_cuda', 'mock_cuda.cpp', include_directories: public_include,
  dependencies: dl_dep, override_options: ['optimization=0'])
shared_module('mock_nvml', 'mock_nvml.c')
