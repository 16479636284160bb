# Shared by the protocol's tests, the fuzz targets and the simulator's benchmarks.
cluster_sources = files('cluster.cc', 'flows.cc', 'isolation.cc', 'nat.cc', 'node.cc', 'puppet.cc',
  'puppet_keys.cc', 'puppet_rings.cc', 'tcp_flow.cc', 'traffic.cc', 'tree_traffic.cc')
cluster_inc = include_directories('..')
cluster_lib = static_library('skua_cluster', cluster_sources, include_directories: cluster_inc,
  dependencies: [message_dep, sim_dep], build_by_default: false)
cluster_dep = declare_dependency(
  link_with: cluster_lib, include_directories: cluster_inc, dependencies: [message_dep, sim_dep])
