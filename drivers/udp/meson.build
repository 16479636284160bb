udp_lib = static_library('skua_udp',
  files('receiver.cc', 'sender.cc', 'socket.cc', 'socket_set.cc', 'udp_link.cc'),
  include_directories: drivers_inc, dependencies: [link_dep, os_dep], pic: true,
  override_options: one_unit)
udp_dep = declare_dependency(
  link_with: udp_lib, include_directories: drivers_inc, dependencies: [link_dep, os_dep])
