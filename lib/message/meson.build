# One translation unit with the packet layer, so that the data path inlines across their files.
message_lib = static_library('skua_message', packet_sources,
  files('active_messages.cc', 'atomics.cc', 'bundle.cc', 'counter.cc',
        'device.cc', 'endpoint.cc', 'engine.cc',
        'granter.cc', 'ledger.cc', 'matcher.cc', 'notice_lane.cc', 'peer.cc', 'receive_queue.cc',
        'receiver.cc', 'remote_access.cc', 'segments.cc', 'send_lane.cc', 'sender.cc',
        'station.cc', 'throttle.cc', 'transfers.cc', 'unexpected_store.cc'),
  cpp_args: scalar_fields, dependencies: [link_dep, wire_dep], pic: true,
  override_options: one_unit)
message_dep = declare_dependency(link_with: message_lib, dependencies: [link_dep, wire_dep])
