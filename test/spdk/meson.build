test('spdk_loss_watch',
  executable('loss_watch_test', 'loss_watch_test.cc', loss_watch_source,
    include_directories: apps_inc, dependencies: gtest_dep),
  protocol: 'gtest')

spdk_host = []
if spdk_found
  spdk_host = executable('spdk-host', 'host.cc', link_with: spdk_module,
    dependencies: [spdk_support_dep, threads_dep,
                   dependency('spdk_event', include_type: 'system'),
                   dependency('spdk_event_bdev', include_type: 'system'),
                   dependency('spdk_env_dpdk', include_type: 'system'),
                   dependency('spdk_syslibs', static: true)],
    # Modules register themselves, so nothing refers to them.
    link_args: ['-Wl,--no-as-needed', spdk_module.full_path()])
endif

# Reactors never sleep, so these run alone.
foreach script, names : {
  'traffic_cases.sh': [
    'bdevio_passes_on_both_targets',
    'bdevperf_verifies_on_two_reactors',
    'bdevperf_verifies_on_skua_blk',
    'nbdcopy_reaches_a_bdev',
    'verification_survives_a_killed_target',
    'resets_and_scarce_requests_lose_nothing',
    'memif_runs_inside_spdks_eal',
  ],
  'volume_cases.sh': [
    'a_flush_notices_another_threads_loss',
    'another_disk_is_never_written',
    'a_logical_volume_keeps_its_identity',
    'discards_read_as_zeros_and_holes_are_found',
    'zeros_reach_a_disk_that_cannot_discard',
    'an_identity_does_not_hide_another_uuid',
    'a_recorded_loss_outlives_the_target',
    'a_failed_flush_fails_fua_and_later_flushes',
    'keys_have_their_rights',
    'a_removed_bdev_takes_its_volume',
  ],
  'rpc_cases.sh': [
    'bad_calls_are_refused_with_a_reason',
    'a_saved_configuration_loads',
    'a_stop_ends_a_creation',
    'the_plugin_makes_every_call',
  ],
}
  foreach name : names
    test('spdk ' + name.replace('_', ' '), find_program(script), args: name,
      depends: [spdk_module, spdk_host, blk_programs, dpdk_module, skua_info],
      suite: 'system', env: system_env, timeout: 240, is_parallel: not spdk_found)
  endforeach
endforeach
