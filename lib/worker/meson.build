driver_table_deps = [udp_dep, fault_dep, local_dep, threads_dep, dependency('dl')]
driver_table_lib = static_library('skua_driver_table',
  files('driver_table.cc'),
  cpp_args: ['-DSKUA_MODULE_SUBDIR="@0@"'.format(module_dir),
             '-DSKUA_MODULE_DIR="@0@"'.format(get_option('prefix') / module_dir)],
  dependencies: driver_table_deps, pic: true)
driver_table_dep = declare_dependency(link_with: driver_table_lib, dependencies: driver_table_deps)

# The worker is what libskua and the provider have in common. Each links its own copy.
worker_lib = static_library('skua_worker',
  files('clock.cc', 'core.cc', 'departure.cc', 'key_file.cc', 'key_watch.cc',
        'relay_queue.cc', 'monitor.cc', 'port_switch.cc',
        'progress_thread.cc', 'relay_link.cc', 'shards.cc', 'shared_core.cc'),
  dependencies: [inspect_dep, driver_table_dep], pic: true, override_options: one_unit)
worker_dep = declare_dependency(link_with: worker_lib, dependencies: [inspect_dep, driver_table_dep])
