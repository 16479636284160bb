libfabric_dep = dependency('libfabric', version: '>= 1.17', include_type: 'system')
provider_libdir = system_wide ? libfabric_dep.get_variable('libdir') : get_option('libdir')
version_parts = meson.project_version().split('.')

# Never unloaded: its threads and its exit handler may outlive libfabric.
provider_module = shared_module('skua-fi',
  files('errors.cc', 'provider.cc'),
  files('info/attributes.cc', 'info/auth_key.cc', 'info/devices.cc', 'info/ends.cc', 'info/info.cc',
        'info/names.cc', 'info/nic.cc', 'info/nic_facts.cc', 'info/open_objects.cc',
        'info/own_host.cc', 'info/settings.cc', 'info/source.cc'),
  files('event/event_queue.cc', 'event/wait_set.cc'),
  files('domain/connection_ports.cc', 'domain/domain.cc', 'domain/listening_port.cc',
        'domain/region_guard.cc', 'domain/worker.cc'),
  files('address/address_table.cc', 'address/address_vector.cc', 'address/shared_addresses.cc'),
  files('completion/completion_queue.cc', 'completion/counter.cc', 'completion/poll_set.cc',
        'completion/reporting.cc'),
  files('transfer/atomics.cc', 'transfer/handle.cc', 'transfer/messages.cc', 'transfer/rma.cc',
        'transfer/rx_context.cc', 'transfer/tx_context.cc'),
  files('endpoint/addressable.cc', 'endpoint/connected_endpoint.cc',
        'endpoint/datagram_endpoint.cc', 'endpoint/endpoint.cc', 'endpoint/passive_endpoint.cc',
        'endpoint/reliable_endpoint.cc', 'endpoint/scalable_endpoint.cc',
        'endpoint/shared_context.cc'),
  files('memory/memory_region.cc'),
  files('domain_ops.cc', 'entry.cc', 'fabric_ops.cc'),
  cpp_args: [scalar_fields, '-DSKUA_VERSION_MAJOR=' + version_parts[0],
             '-DSKUA_VERSION_MINOR=' + version_parts[1]],
  dependencies: [worker_dep, cm_dep, datagram_dep, libfabric_dep],
  link_args: ['-Wl,-z,nodelete', '-Wl,-soname,libskua-fi.so',
              '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  override_options: one_unit,
  install: true, install_dir: provider_libdir / 'libfabric')

install_man('../../doc/fi_skua.7')

provider_env = environment({'FI_PROVIDER_PATH': meson.current_build_dir()})
