# The test_*.py files here run this program under each environment that it needs.
executable('conformance',
  'faults.cpp', 'limits.cpp', 'machines.cpp', 'operand.cpp', 'process.cpp', 'product.cpp',
  'rig.cpp', 'shapes.cpp', 'transfers.cpp', 'values.cpp',
  dependencies: [tessera_dep, test_layer_dep, json_dep, doctest_main_dep],
  cpp_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
  override_options: ['optimization=1'])
