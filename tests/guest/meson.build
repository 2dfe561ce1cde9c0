# Ordinary programs: they link the system's BLAS, and know nothing of Tessera.
guest_dep = declare_dependency(
  dependencies: [cpp.find_library('openblas'), cpp.find_library('m'), dl_dep, threads_dep])

executable('products', 'products.c', dependencies: guest_dep)
executable('signals', 'signals.c')
executable('ordinary', 'ordinary.c', dependencies: guest_dep,
  link_with: shared_library('state', 'state.c', dependencies: [cpp.find_library('m'), dl_dep]))
executable('process_life', 'process_life.c', dependencies: guest_dep)
executable('process_state', 'process_state.c', dependencies: guest_dep)
shared_module('constructor', 'constructor.c', dependencies: guest_dep)
executable('exhausted', 'exhausted.c', dependencies: guest_dep)
