pair_lib = static_library('pair', files('fabric_port.cc', 'session.cc'),
  include_directories: bench_inc, dependencies: [apps_common_dep, dependency('libfabric')])
pair_dep = declare_dependency(
  link_with: pair_lib, include_directories: bench_inc, dependencies: apps_common_dep)

executable('fabric-bench', files('fabric_bench.cc'),
  dependencies: [pair_dep, dependency('libfabric')])

floor_dpdk_dep = dependency('libdpdk', include_type: 'system', required: get_option('dpdk'))
if floor_dpdk_dep.found()
  executable('floor', files('floor.cc'), dependencies: [pair_dep, floor_dpdk_dep])
endif
executable('handoff', files('handoff.cc'), include_directories: bench_inc,
  dependencies: threads_dep)
