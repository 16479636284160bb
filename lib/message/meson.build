# One translation unit with the packet layer, so that the data path inlines across their files.
message_lib = static_library('skua_message', packet_sources,
  files('device.cc', 'segments.cc', 'completion/counter.cc'),
  files('send/frame_scheduler.cc', 'send/further_streams.cc', 'send/notice_lane.cc',
        'send/outbound_table.cc', 'send/packing.cc', 'send/peer_sender.cc', 'send/record_log.cc',
        'send/send_stream.cc', 'send/withdrawal.cc'),
  files('bulk/grant_scheduler.cc', 'bulk/transfers.cc'),
  files('match/posted_index.cc', 'match/receive_queue.cc', 'match/unexpected_index.cc',
        'match/unexpected_store.cc'),
  files('rma/atomics.cc', 'rma/remote_access.cc', 'flow/flow_control.cc'),
  files('receive/active_messages.cc', 'receive/peer_receiver.cc', 'receive/record_dispatcher.cc'),
  files('endpoint.cc', 'endpoint_core.cc', 'engine.cc', 'peer.cc'),
  cpp_args: scalar_fields, dependencies: [link_dep, wire_dep, crypto_dep], pic: true,
  override_options: one_unit)
message_dep = declare_dependency(link_with: message_lib, dependencies: [link_dep, wire_dep, crypto_dep])
