test('ptx-interpreter', executable('interpreter_checks', 'interpreter_checks.cpp',
  include_directories: '../support',
  link_with: ptx_interpreter,
  dependencies: doctest_main_dep,
  override_options: ['optimization=0']))
