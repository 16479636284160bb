skua_exports = meson.current_source_dir() / 'libskua.map'
first_launcher_lib = static_library('skua_first_launcher', files('first_launcher.cc'),
  dependencies: absl_dep, pic: true)
# With no interposition, the C API can inline the C++ API.
skua_lib = shared_library('skua',
  capture_sources, service_sources,
  files('address.cc', 'calls.cc', 'datagram_endpoint.cc', 'endpoint.cc', 'first_symbols.cc', 'inspect.cc',
        'keys.cc', 'launcher.cc', 'mailbox.cc', 'worker.cc'),
  files('first_reports.cc'),
  files('c/actions.cc', 'c/calls.cc', 'c/data_path.cc', 'c/datagrams.cc', 'c/objects.cc'),
  cpp_args: scalar_fields + ['-fno-semantic-interposition'], link_whole: first_launcher_lib,
  link_args: '-Wl,--version-script=' + skua_exports, link_depends: skua_exports,
  dependencies: [worker_dep, datagram_dep], version: meson.project_version(), install: true,
  override_options: one_unit)
skua_dep = declare_dependency(
  link_with: skua_lib, include_directories: public_inc, dependencies: [absl_dep, threads_dep])
meson.override_dependency('skua', skua_dep)

import('pkgconfig').generate(name: 'skua', description: 'Reliable kernel-bypass messaging',
  libraries: ['-L${libdir}', '-lskua'], requires: 'absl_statusor')
