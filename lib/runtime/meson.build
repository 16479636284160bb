driver_table_deps = [udp_dep, fault_dep, threads_dep, dependency('dl')]
driver_table_lib = static_library('skua_driver_table',
  files('driver_table.cc'),
  cpp_args: ['-DSKUA_MODULE_SUBDIR="@0@"'.format(module_dir),
             '-DSKUA_MODULE_DIR="@0@"'.format(get_option('prefix') / module_dir)],
  dependencies: driver_table_deps, pic: true)
driver_table_dep = declare_dependency(link_with: driver_table_lib, dependencies: driver_table_deps)
