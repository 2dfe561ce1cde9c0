# The test_*.py files here run this program under each environment that it needs.
executable('conformance',
  'call.cpp', 'elements.cpp', 'faults.cpp', 'learning.cpp', 'limits.cpp', 'machines.cpp',
  'operand.cpp', 'process.cpp', 'product.cpp', 'reference.cpp', 'refusals.cpp', 'rig.cpp',
  'routines.cpp', 'shapes.cpp', 'solves.cpp', 'transfers.cpp', 'trial.cpp', 'values.cpp',
  'wrapper.cpp',
  dependencies: [tessera_dep, test_layer_dep, json_dep, doctest_main_dep],
  cpp_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
  override_options: ['optimization=1'])
