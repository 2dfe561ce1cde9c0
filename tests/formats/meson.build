test('formats', executable('formats',
  'binary.cpp', 'compressed.cpp', 'csv.cpp', 'labels.cpp', 'matrix_market.cpp', 'memory.cpp',
  'octave.cpp', 'output_file.cpp', 'round_trip.cpp',
  dependencies: [formats_dep, doctest_main_dep, dl_dep, zlib_dep], override_options: unoptimised),
  timeout: 300)
