# Not this folder itself, where the script `compare` would pass for <compare>.
bench_inc = include_directories('..')

has_callgrind = cxx.has_header('valgrind/callgrind.h')

subdir('pair')
subdir('micro')
subdir('one_thread')
subdir('sim')

if has_callgrind and dpdk_found
  test('instructions', find_program('instructions'), suite: 'ci',
    env: {'SKUA_BUILD': meson.project_build_root()}, timeout: 300)
endif
