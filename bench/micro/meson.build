engine_pair_dep = declare_dependency(
  link_with: static_library('engine_pair', files('engine_pair.cc'),
    include_directories: bench_inc, dependencies: message_dep),
  include_directories: bench_inc, dependencies: message_dep)

micro_bench = executable('micro-bench', files('micro_bench.cc'),
  dependencies: [engine_pair_dep, apps_common_dep, dependency('benchmark', include_type: 'system')])
benchmark('micro', micro_bench)

if has_callgrind
  executable('counted-work', files('counted_work.cc', '../one_thread/slow_time.cc'),
    dependencies: [engine_pair_dep, pair_dep, dependency('libfabric')], export_dynamic: true)
endif

executable('inspection-cost', 'inspection_cost.cc', dependencies: skua_dep)
