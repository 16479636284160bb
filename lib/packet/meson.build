# One translation unit, so that the per-packet path inlines across its files.
packet_lib = static_library('skua_packet',
  files('congestion.cc', 'connection.cc', 'context.cc', 'cookie_jar.cc', 'handshaker.cc',
        'outbox.cc', 'port.cc', 'receive_window.cc', 'send_window.cc', 'transmitter.cc'),
  cpp_args: scalar_fields, dependencies: [link_dep, wire_dep], pic: true,
  override_options: one_unit)
packet_dep = declare_dependency(link_with: packet_lib, dependencies: [link_dep, wire_dep])
