c_interface = executable('c_interface', 'c_interface.c',
  dependencies: tessera_dep, c_args: '-pedantic-errors')
test('c_interface', c_interface)

executable('first_caller', 'first_release/caller.c', dependencies: tessera_dep)
