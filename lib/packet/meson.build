# Compiled with the message layer, its only user.
packet_sources = files('connection.cc', 'connection_table.cc', 'outbox.cc', 'patience.cc', 'port.cc',
  'handshake/cookie_jar.cc', 'handshake/handshaker.cc',
  'path/congestion.cc', 'path/round_trip.cc',
  'recovery/loss_recovery.cc', 'recovery/receive_window.cc',
  'recovery/send_window.cc')
