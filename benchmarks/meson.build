executable('placement', 'placement.cpp', dependencies: internal_dep, build_by_default: false)
drop_in_calls = shared_module('drop_in_calls', 'drop_in_calls.cpp', build_by_default: false)
executable('drop_in', 'drop_in.cpp', 'drop_in_calls.cpp', link_with: blas_lib,
  link_depends: [tessera_lib, drop_in_calls],
  dependencies: [dl_dep, fmt_dep], build_by_default: false)
executable('safeguards', 'safeguards.cpp', dependencies: [tessera_dep, fmt_dep],
  build_by_default: false)
executable('batcher', 'batcher.cpp', dependencies: [tessera_dep, fmt_dep, threads_dep],
  build_by_default: false)
if mpi_dep.found() and scalapack_dep.found()
  executable('scalapack', 'scalapack.cpp',
    dependencies: [tessera_mpi_dep, scalapack_dep, dl_dep, fmt_dep], build_by_default: false)
endif
