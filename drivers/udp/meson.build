udp_lib = static_library('skua_udp',
  files('error_queue.cc', 'host_view.cc', 'port_table.cc', 'receiver.cc', 'sender.cc', 'shared_port.cc',
        'socket.cc', 'socket_set.cc', 'source_cache.cc', 'spray_sockets.cc', 'udp_link.cc'),
  include_directories: drivers_inc, dependencies: [link_dep, os_dep], pic: true,
  override_options: one_unit)
udp_dep = declare_dependency(
  link_with: udp_lib, include_directories: drivers_inc, dependencies: [link_dep, os_dep])
