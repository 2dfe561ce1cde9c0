subdir('formats')

peer_args = ['-DTESSERA_PEER_BLAS="@0@"'.format(','.join(get_option('host_blas')))]
peer_deps = [dl_dep]
if clblast_dep.found()
  # The CLBlast peer makes its queue in the way that every OpenCL version has.
  peer_args += ['-DTESSERA_PEER_CLBLAST_VERSION="@0@"'.format(clblast_dep.version()),
                '-DCL_USE_DEPRECATED_OPENCL_1_2_APIS']
  peer_deps += forwarding_dep
endif

# All but main and the commands on matrix files, so that tests can link it.
commands_lib = static_library('commands',
  'bench.cpp', 'bench_calls.cpp', 'bench_text.cpp',
  'compare.cpp', 'compare_text.cpp', 'compare_verdict.cpp',
  'doctor.cpp', 'doctor_machine.cpp',
  'devices.cpp', 'engine_reports.cpp', 'output.cpp', 'progress.cpp', 'results_json.cpp',
  'run.cpp', 'run_process.cpp', 'run_summary.cpp', 'run_witness.cpp',
  'settings.cpp', 'side_output.cpp', 'tune.cpp',
  'measure/call.cpp', 'measure/contender.cpp', 'measure/options.cpp', 'measure/problem.cpp',
  'measure/product_check.cpp', 'measure/residual_checks.cpp', 'measure/resident.cpp',
  'measure/energy.cpp', 'measure/race.cpp', 'measure/session.cpp', 'measure/timing.cpp',
  'bottleneck.cpp', 'explain.cpp', 'timeline.cpp', 'trace_file.cpp',
  'plot/charts.cpp', 'plot/results.cpp', 'plot/svg.cpp',
  'peers/clblast.cpp', 'peers/cuda.cpp', 'peers/cuda_peers.cpp', 'peers/host_blas.cpp',
  cpp_args: [peer_args, '-DTESSERA_VERSION="@0@"'.format(meson.project_version()),
             '-DTESSERA_MACHINES="@0@"'.format('..' / get_option('datadir') / 'tessera/machines')],
  dependencies: [tessera_dep, formats_dep, json_dep, peer_deps])
commands_dep = declare_dependency(link_with: commands_lib, include_directories: '.',
  dependencies: [tessera_dep, formats_dep])

# What `tessera` and `tessera-mpi` share beyond that.
products_dep = declare_dependency(dependencies: commands_dep,
  link_with: static_library('products',
    'gemm.cpp', 'gemm_product.cpp', 'matrix_command.cpp', 'operand_reader.cpp', 'process.cpp',
    dependencies: commands_dep))

tessera_exe = executable('tessera', 'main.cpp',
  'solve.cpp', 'solve_checks.cpp', 'solve_factors.cpp',
  dependencies: [products_dep, cli11_dep, threads_dep],
  install: true,
  install_rpath: get_option('libdir').startswith('/') ? get_option('libdir')
                                                      : '$ORIGIN/..' / get_option('libdir'))

if mpi_dep.found()
  subdir('cluster')
endif
