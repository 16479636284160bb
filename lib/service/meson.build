# Compiled with their users, so that a call inlines from the API down.
service_sources = files('bounded_receives.cc', 'callee.cc', 'caller.cc', 'groups.cc', 'liveness.cc',
  'reactor.cc', 'services.cc')
