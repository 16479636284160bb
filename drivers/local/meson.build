local_deps = [link_dep, os_dep]
local_lib = static_library('skua_local',
  files('host.cc', 'line_resources.cc', 'shared_memory.cc', 'socket_line.cc'),
  include_directories: drivers_inc, dependencies: local_deps, pic: true,
  override_options: one_unit)
local_dep = declare_dependency(
  link_with: local_lib, include_directories: drivers_inc, dependencies: local_deps)
