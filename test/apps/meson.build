test('apps', executable('apps_test',
    files('common_test.cc', 'info_test.cc', 'packets_test.cc', 'perf_test.cc'),
    dependencies: [gtest_dep, info_dep, perf_dep], override_options: ['optimization=1']),
  suite: 'programs', protocol: 'gtest')

foreach name : [
  'every_kind_of_traffic_is_verified',
  'open_loop_offers_the_rate_it_was_asked_for',
  'a_stall_shows_in_the_percentiles',
  'counters_agree_with_injected_loss',
  'thresholds_and_searches_set_the_exit_status',
  'an_interrupt_gives_a_summary',
  'a_vanished_generator_harms_no_other',
  'cores_share_one_port',
  'many_peers_and_cores_share_the_load',
  'a_job_spreads_under_mpirun',
  'it_runs_on_other_providers',
  'lost_datagrams_are_counted',
  'calls_that_miss_their_deadline_are_lost',
  'mistakes_get_a_message',
  'the_demo_verifies_and_prints_its_figures',
  'compare_prints_ratios_to_the_floor',
  'compare_finds_that_calls_do_not_allocate',
]
  # Each has two polling processes, which fill two cores.
  test('skua-perf ' + name.replace('_', ' '), find_program('perf_cases.sh'), args: name,
    depends: [skua_perf, dpdk_module, provider_module],
    suite: name.startswith('every_kind') ? 'smoke' : 'system', env: system_env, timeout: 120, is_parallel: false)
endforeach

foreach name : [
  'every_frame_is_counted_on_every_link',
  'the_kernel_counts_what_was_sent',
  'loss_equals_what_nftables_dropped',
  'faults_are_counted_in_their_direction',
  'the_testers_own_loss_is_told_apart',
  'an_outage_is_the_longest_gap',
  'a_slow_generator_does_not_pass',
  'frames_that_never_left_do_not_pass',
  'a_server_that_dies_fails_the_run',
  'flows_spread_over_ports_and_cores',
  'a_plain_echo_reflects',
  'the_reflector_answers_no_stranger',
  'no_step_begins_without_a_carrier',
  'rfc2544_runs_every_benchmark',
  'mistakes_get_a_message',
]
  test('skua-perf packets ' + name.replace('_', ' '), find_program('packets_cases.sh'), args: name,
    depends: [skua_perf, skua_info, dpdk_module],
    suite: name.startswith('every_frame') ? 'smoke' : 'system', env: system_env, timeout: 120, is_parallel: false)
endforeach

foreach name : [
  'a_file_of_the_first_release_opens',
  'a_label_stays_text',
  'a_regression_sets_the_exit_status',
  'outsize_files_are_refused',
  'man_pages_and_completion_follow_the_help',
]
  test('skua-perf report ' + name.replace('_', ' '), find_program('report_cases.sh'), args: name,
    depends: [skua_perf, skua_info, man_pages], suite: 'system', env: system_env)
endforeach

foreach name : [
  'a_sound_link_passes',
  'a_narrow_path_is_diagnosed',
  'damaged_frames_fail',
  'a_plain_server_gives_part_of_the_checks',
  'a_run_that_ends_early_writes_its_file',
  'mistakes_get_a_message',
]
  test('skua-perf qualify ' + name.replace('_', ' '), find_program('qualify_cases.sh'), args: name,
    depends: [skua_perf, dpdk_module],
    suite: 'system', env: system_env, timeout: 240, is_parallel: false)
endforeach

foreach name : [
  'every_command_runs_over_ipv6',
  'ipv6_frames_are_20_bytes_longer',
  'a_names_addresses_are_tried_in_turn',
  'a_wildcard_server_is_reached_through_nat',
  'clients_keep_to_the_servers_network',
  'failures_name_their_cause',
]
  test('skua-perf network ' + name.replace('_', ' '), find_program('perf_network_cases.sh'),
    args: name, depends: [skua_perf, provider_module],
    suite: 'system', env: system_env, timeout: 240, is_parallel: false)
endforeach

mixed_run = executable('mixed-run', 'mixed_run.cc', dependencies: skua_dep,
  override_options: ['optimization=1'])
foreach name, suite : {
  'it_lists_devices_and_gives_cures_that_work': 'system',
  'mistakes_get_a_message': 'system',
  'it_shows_a_running_process_in_every_format': 'smoke',
  'it_shows_a_libfabric_program': 'system',
  'another_user_is_kept_out': 'system',
  'a_capture_ends_however_its_reader_does': 'system',
  'dpdk_telemetry_has_the_statistics': 'system',
  'ipv6_peers_that_move_and_split_are_shown_and_decoded': 'ci',
  'a_capture_has_the_source_that_the_route_chose': 'ci',
  'tshark_decodes_every_kind_of_packet': 'ci',
  'tshark_decodes_connections_from_the_kernel': 'ci',
}
  test('skua-info ' + name.replace('_', ' '), find_program('info_cases.sh'), args: name,
    depends: [skua_info, skua_perf, mixed_run, dpdk_module, provider_module],
    suite: suite, env: system_env, timeout: 120, is_parallel: false)
endforeach

foreach name, suite : {
  'keygen_makes_private_files': 'system',
  'skua_perf_runs_keyed_and_says_why_it_refuses': 'smoke',
  'qualify_skips_only_its_datagrams': 'system',
  'no_link_carries_clear_text': 'system',
  'tshark_decodes_sealed_and_signed_packets': 'ci',
}
  test('keys ' + name.replace('_', ' '), find_program('key_cases.sh'), args: name,
    depends: [skua_info, skua_perf, blk_programs, dpdk_module, provider_module],
    suite: suite, env: system_env, timeout: 240, is_parallel: false)
endforeach
