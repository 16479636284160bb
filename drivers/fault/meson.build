fault_deps = [link_dep, dependency('absl_time', include_type: 'system')]
fault_lib = static_library('skua_fault',
  files('fault_link.cc', 'faults.cc'),
  include_directories: drivers_inc, dependencies: fault_deps, pic: true,
  override_options: one_unit)
fault_dep = declare_dependency(
  link_with: fault_lib, include_directories: drivers_inc, dependencies: fault_deps)
