base_inc = [include_directories('..'), public_inc]
base_lib = static_library('skua_base',
  files('counters.cc', 'size_class_pool.cc', 'timer_wheel.cc'),
  include_directories: base_inc, dependencies: absl_dep, pic: true, override_options: one_unit)
hosts_lib = static_library('skua_hosts',
  files('address_text.cc', 'host_cache.cc', 'host_table.cc', 'ip_host.cc'),
  include_directories: base_inc, dependencies: [absl_dep, threads_dep], pic: true,
  override_options: ['unity=off'])
base_dep = declare_dependency(
  link_with: [base_lib, hosts_lib], include_directories: base_inc, dependencies: absl_dep)
