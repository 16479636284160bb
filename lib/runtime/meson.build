driver_table_deps = [udp_dep, fault_dep, threads_dep, dependency('dl')]
driver_table_lib = static_library('skua_driver_table',
  files('driver_table.cc'),
  cpp_args: ['-DSKUA_MODULE_SUBDIR="@0@"'.format(module_dir),
             '-DSKUA_MODULE_DIR="@0@"'.format(get_option('prefix') / module_dir)],
  dependencies: driver_table_deps, pic: true)
driver_table_dep = declare_dependency(link_with: driver_table_lib, dependencies: driver_table_deps)

# The core is what libskua and the provider have in common. Each links its own copy.
runtime_inc = include_directories('include')
runtime_lib = static_library('skua_runtime',
  files('inspect/interview.cc', 'inspect/publisher.cc', 'inspect/readings.cc',
        'inspect/remote_worker.cc', 'inspect/tap.cc'),
  files('bell.cc', 'caretaker.cc', 'clock.cc', 'core.cc', 'favouring_lock.cc', 'shared_core.cc'),
  include_directories: runtime_inc, dependencies: [message_dep, driver_table_dep], pic: true,
  override_options: one_unit)
runtime_dep = declare_dependency(
  link_with: runtime_lib, include_directories: runtime_inc,
  dependencies: [message_dep, driver_table_dep])

skua_exports = meson.current_source_dir() / 'libskua.map'
skua_lib = shared_library('skua',
  files('inspect/api.cc', 'inspect/capture.cc', 'inspect/pcapng.cc'),
  files('address.cc', 'endpoint.cc', 'launcher.cc', 'worker.cc'),
  files('c/data_path.cc', 'c/objects.cc'),
  link_args: '-Wl,--version-script=' + skua_exports, link_depends: skua_exports,
  dependencies: runtime_dep, version: meson.project_version(), install: true,
  override_options: one_unit)
skua_dep = declare_dependency(
  link_with: skua_lib,
  include_directories: [runtime_inc, include_directories('../base/include')],
  dependencies: [absl_dep, threads_dep])
meson.override_dependency('skua', skua_dep)

install_subdir('../base/include/skua', install_dir: get_option('includedir'))
install_subdir('include/skua', install_dir: get_option('includedir'))
import('pkgconfig').generate(name: 'skua', description: 'Reliable kernel-bypass messaging',
  libraries: ['-L${libdir}', '-lskua'], requires: 'absl_statusor')
