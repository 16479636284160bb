apps_inc = include_directories('..')

# Optimising CLI11 would take longer than building all the rest of this folder.
command_line_lib = static_library('skua_command_line', files('command_line.cc'),
  include_directories: apps_inc, pic: true, override_options: ['optimization=0'],
  dependencies: [absl_dep, dependency('CLI11', include_type: 'system')])

apps_common_lib = static_library('skua_apps_common',
  files('device_string.cc', 'histogram.cc', 'host_port.cc', 'interrupt.cc', 'keys.cc',
        'loss_record.cc', 'output.cc', 'units.cc'),
  include_directories: apps_inc, dependencies: absl_dep, pic: true)
apps_common_dep = declare_dependency(link_with: [apps_common_lib, command_line_lib],
  include_directories: apps_inc, dependencies: absl_dep)
