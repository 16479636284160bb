pair_lib = static_library('pair', files('crowd.cc', 'fabric_port.cc', 'session.cc'),
  include_directories: bench_inc, dependencies: [apps_common_dep, dependency('libfabric')])
pair_dep = declare_dependency(
  link_with: pair_lib, include_directories: bench_inc, dependencies: apps_common_dep)

executable('fabric-bench', files('fabric_bench.cc'),
  dependencies: [pair_dep, dependency('libfabric')])
executable('crowd-bench', files('crowd_bench.cc'),
  dependencies: [pair_dep, dependency('libfabric')])

floor_dpdk_dep = dependency('libdpdk', include_type: 'system', required: get_option('dpdk'))
if floor_dpdk_dep.found()
  executable('floor', files('floor.cc'), dependencies: [pair_dep, floor_dpdk_dep])
endif
executable('handoff', files('handoff.cc'), include_directories: bench_inc,
  dependencies: threads_dep)

# It replaces malloc, as a sanitizer does.
if get_option('b_sanitize') == 'none'
  executable('native-bench', files('allocations.cc', 'native_bench.cc'),
    dependencies: [pair_dep, skua_dep], export_dynamic: true)
endif

executable('flood-bench', files('flood.cc', 'flood_bench.cc'),
  dependencies: [pair_dep, skua_dep, wire_dep, crypto_dep])
executable('tls-bench', files('tls_bench.cc'),
  dependencies: [pair_dep, dependency('openssl', version: '>= 3.0', include_type: 'system')])

grpc_dep = dependency('grpc++', method: 'pkg-config', include_type: 'system', required: false)
if grpc_dep.found()
  executable('grpc-bench', files('grpc_bench.cc'), dependencies: [pair_dep, grpc_dep])
endif
