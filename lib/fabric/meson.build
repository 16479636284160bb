libfabric_dep = dependency('libfabric', version: '>= 1.17', include_type: 'system')
provider_libdir = system_wide ? libfabric_dep.get_variable('libdir') : get_option('libdir')
version_parts = meson.project_version().split('.')

# Never unloaded: its threads and its exit handler may outlive libfabric.
provider_module = shared_module('skua-fi',
  files('address_table.cc', 'address_vector.cc', 'addressable.cc', 'atomics.cc', 'attributes.cc',
        'completion_queue.cc', 'connected_endpoint.cc', 'connection_ports.cc', 'counter.cc',
        'datagram_endpoint.cc', 'domain.cc', 'endpoint.cc', 'errors.cc', 'event_queue.cc',
        'fabric.cc', 'handle.cc', 'info.cc', 'memory_region.cc', 'messages.cc', 'names.cc',
        'passive_endpoint.cc', 'poll_set.cc', 'provider.cc', 'receiver.cc', 'reliable_endpoint.cc',
        'reporting.cc', 'rma.cc', 'scalable_endpoint.cc', 'settings.cc', 'shared_context.cc',
        'transmitter.cc', 'wait_set.cc', 'worker.cc'),
  cpp_args: ['-DSKUA_VERSION_MAJOR=' + version_parts[0], '-DSKUA_VERSION_MINOR=' + version_parts[1]],
  dependencies: [runtime_dep, libfabric_dep],
  link_args: ['-Wl,-z,nodelete', '-Wl,-soname,libskua-fi.so',
              '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  override_options: one_unit,
  install: true, install_dir: provider_libdir / 'libfabric')

install_man('../../doc/fi_skua.7')

provider_env = environment({'FI_PROVIDER_PATH': meson.current_build_dir()})
