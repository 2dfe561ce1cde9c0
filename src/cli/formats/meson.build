# The fuzzer compiles these again, with instrumentation.
formats_sources = files('../terminal/text.cpp',
  'characters.cpp', 'csv.cpp', 'csv_cells.cpp', 'csv_layout.cpp', 'csv_sample.cpp',
  'csv_series.cpp', 'dense.cpp', 'gzip.cpp', 'mapped_file.cpp', 'matrix_file.cpp',
  'matrix_market.cpp', 'member_name.cpp', 'memory_budget.cpp', 'npy.cpp', 'npz.cpp', 'number.cpp',
  'octave.cpp', 'output_file.cpp', 'safetensors.cpp', 'sink.cpp', 'source.cpp', 'zip_archive.cpp')
formats_include = [include_directories('..'), common_include]
formats_libraries = [fmt_dep, json_dep, zlib_dep, zip_dep]

formats_dep = declare_dependency(
  link_with: static_library('formats', formats_sources, include_directories: formats_include,
    dependencies: formats_libraries, override_options: warm_code + 'unity_size=32'),
  include_directories: formats_include,
  dependencies: [fmt_dep, json_dep])
