# Compiled with the message layer, its only user.
packet_sources = files('connection.cc', 'connection_table.cc', 'diagnosis.cc', 'outbox.cc',
  'patience.cc', 'port.cc', 'reassembly.cc',
  'handshake/acceptor.cc', 'handshake/cookie_jar.cc', 'handshake/dialer.cc',
  'handshake/introducer.cc', 'handshake/path_validator.cc',
  'handshake/rail_prober.cc', 'multipath/multipath.cc', 'multipath/rail.cc',
  'multipath/rail_health.cc', 'multipath/rail_set.cc', 'multipath/rail_window.cc',
  'multipath/sprayer.cc',
  'local/loans.cc', 'local/neighbourhood.cc', 'local/ring_pair.cc',
  'handshake/key_changer.cc', 'handshake/key_check.cc', 'handshake/key_exchange.cc',
  'handshake/reset_prover.cc', 'protection/key_context.cc', 'protection/session.cc',
  'path/egress.cc', 'path/congestion.cc', 'path/path.cc', 'path/round_trip.cc',
  'recovery/loss_recovery.cc', 'recovery/receive_window.cc',
  'recovery/send_window.cc')
