datagram_lib = static_library('skua_datagram',
  files('burst_port.cc', 'correspondents.cc', 'datagram.cc'),
  cpp_args: scalar_fields, dependencies: message_dep, pic: true, override_options: one_unit)
datagram_dep = declare_dependency(link_with: datagram_lib, dependencies: message_dep)
