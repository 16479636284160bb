# Compiled with the message layer, its only user.
packet_sources = files('congestion.cc', 'connection.cc', 'context.cc', 'cookie_jar.cc',
  'handshaker.cc', 'outbox.cc', 'port.cc', 'receive_window.cc', 'send_window.cc', 'transmitter.cc')
