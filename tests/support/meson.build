# The layer calls the driver through the loader's table, so it needs OpenCL's headers only.
test_layer = shared_library('test_layer',
  'layer/aim.cpp', 'layer/capacity.cpp', 'layer/corruption.cpp', 'layer/delays.cpp',
  'layer/disguises.cpp', 'layer/entry.cpp', 'layer/faults.cpp', 'layer/handles.cpp',
  'layer/kernel_limits.cpp', 'layer/shadow.cpp', 'layer/strict_svm.cpp', 'layer/traffic.cpp',
  dependencies: [opencl_dep.partial_dependency(compile_args: true), threads_dep],
  override_options: unoptimised)
test_layer_dep = declare_dependency(link_with: test_layer, include_directories: '.')

executable('svm_mistakes', 'svm_mistakes.cpp', dependencies: opencl_dep)
executable('layer_checks', 'layer_checks.cpp',
  dependencies: [opencl_dep, test_layer_dep, doctest_main_dep],
  override_options: ['optimization=0'])

# See jobs.py.
shared_module('naps', 'naps.c')
