# The readers are compiled again here, since libFuzzer needs them instrumented.
if get_option('fuzzers')
  fuzz_flags = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=undefined']
  alias_target('fuzzers', executable('fuzz_readers', 'readers.cpp', formats_sources,
    include_directories: formats_include, dependencies: formats_libraries,
    cpp_args: fuzz_flags + ['-gline-tables-only'], link_args: fuzz_flags,
    override_options: ['optimization=0']))
endif
