# These load the provider and libskua at run time, so each can drive another build of them.
one_thread_dep = declare_dependency(
  link_with: static_library('one_thread', files('fabric_ping_pongs.cc', 'trials.cc'),
    dependencies: [pair_dep, libfabric_dep]),
  dependencies: [pair_dep, libfabric_dep])

executable('hop-time', files('hop_time.cc'), dependencies: one_thread_dep)
executable('match-cost', files('match_cost.cc'), dependencies: one_thread_dep)
if has_callgrind
  executable('counted-hops',
    files('call_ping_pongs.cc', 'counted_hops.cc', 'native_ping_pongs.cc', 'slow_time.cc'),
    dependencies: [one_thread_dep, skua_dep], export_dynamic: true)
endif
