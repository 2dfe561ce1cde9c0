xxhash_dep = dependency('libxxhash', version: '>=0.8', required: get_option('mpi'))
if not xxhash_dep.found()
  subdir_done()
endif

# Inlined, the hash of one element takes a few nanoseconds, and no library is needed at run time.
cluster_lib = static_library('cluster',
  'checkpoint.cpp', 'file_product.cpp', 'grid_bench.cpp', 'grid_engine.cpp', 'job.cpp',
  'operand_file.cpp', 'share.cpp', 'shared_file.cpp', 'test_problem.cpp', 'transfer.cpp',
  cpp_args: '-DXXH_INLINE_ALL',
  dependencies: [products_dep, tessera_mpi_dep, xxhash_dep.partial_dependency(compile_args: true)],
  override_options: warm_code)

# main.cpp only parses, and optimising CLI11 would double the time to build all of this.
tessera_mpi_exe = executable('tessera-mpi', 'main.cpp',
  link_with: cluster_lib,
  dependencies: [products_dep, tessera_mpi_dep, cli11_dep, threads_dep],
  override_options: ['optimization=0'],
  install: true,
  install_rpath: get_option('libdir').startswith('/') ? get_option('libdir')
                                                      : '$ORIGIN/..' / get_option('libdir'))
