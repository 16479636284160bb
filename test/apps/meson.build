test('apps', executable('apps_test', files('common_test.cc', 'perf_test.cc'),
    dependencies: [gtest_dep, perf_dep]),
  protocol: 'gtest')

foreach name : [
  'every_kind_of_traffic_is_verified',
  'open_loop_offers_the_rate_it_was_asked_for',
  'a_stall_shows_in_the_percentiles',
  'counters_agree_with_injected_loss',
  'thresholds_and_searches_set_the_exit_status',
  'an_interrupt_gives_a_summary',
  'a_vanished_generator_harms_no_other',
  'many_peers_and_cores_share_the_load',
  'a_job_spreads_under_mpirun',
  'it_runs_on_other_providers',
  'lost_datagrams_are_counted',
  'mistakes_get_a_message',
  'the_demo_verifies_and_prints_its_figures',
  'compare_prints_ratios_to_the_floor',
]
  # Each has two polling processes, which fill two cores.
  test('skua-perf ' + name.replace('_', ' '), find_program('perf_cases.sh'), args: name,
    suite: 'system', env: system_env, timeout: 120, is_parallel: false)
endforeach
