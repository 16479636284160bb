apps_inc = include_directories('..')
apps_common_lib = static_library('skua_apps_common',
  files('command_line.cc', 'histogram.cc', 'interrupt.cc', 'output.cc', 'units.cc'),
  include_directories: apps_inc, dependencies: absl_dep, pic: true)
apps_common_dep = declare_dependency(
  link_with: apps_common_lib, include_directories: apps_inc, dependencies: absl_dep)
