if not blk_found
  subdir_done()
endif

gateway_test = executable('gateway_test', 'gateway_test.cc',
  dependencies: [blk_client_dep, gtest_dep], override_options: ['optimization=0'])
test('blk_gateway', gateway_test, protocol: 'gtest', suite: ['threads', 'programs'], timeout: 120)

foreach script, cases : {
  'nbd_cases.sh': ['file', 'loss', 'memif', 'device', 'extents'],
  'nbd_name_cases.sh': ['names', 'no_name'],
  'nbd_failure_cases.sh': ['keys', 'restart', 'refusals', 'full_disk', 'slow_target', 'dead_target'],
}
  foreach case : cases
    test('blk_' + case, find_program(script), args: case,
      depends: [blk_programs, dpdk_module, skua_info], suite: case == 'file' ? 'smoke' : 'system',
      env: system_env, timeout: 240)
  endforeach
endforeach

test('blk_compare', find_program('nbd_cases.sh'), args: 'compare',
  depends: [blk_programs, dpdk_module, provider_module], suite: 'system', env: system_env,
  timeout: 240, is_parallel: false)

foreach name : [
  'the_plugin_follows_a_name',
  'a_stuck_resolver_holds_nothing_up',
  'the_client_gets_a_new_address',
  'a_new_port_passes_where_the_old_one_is_stuck',
  'a_wildcard_target_serves_every_address',
  'failures_name_their_cause',
]
  test('blk ' + name.replace('_', ' '), find_program('network_cases.sh'), args: name,
    depends: blk_programs, suite: 'system', env: system_env, timeout: 120)
endforeach

serve_test = executable('serve_test', 'identity_test.cc', 'serve_setup_test.cc', 'serve_test.cc',
  dependencies: [blk_serve_dep, gtest_dep], override_options: ['optimization=0'])
test('blk_serve', serve_test, args: '--gtest_filter=-*Threads*', protocol: 'gtest',
  suite: 'programs', timeout: 120)
test('blk_serve_threads', serve_test, args: '--gtest_filter=*Threads*', protocol: 'gtest',
  suite: ['threads', 'programs'], timeout: 180)

foreach case : ['swapped_disks', 'unknown_disks', 'partitions', 'volumes', 'direct', 'no_io_uring',
                'sparse', 'rights', 'failed_flush', 'lost_before_a_restart', 'stuck_disk',
                'stuck_among_many', 'unit', 'repeats', 'loop_users', 'loop_parts',
                'read_only_device', 'unknown_key_ids', 'failed_start', 'advice']
  test('blk_serve_' + case, find_program('serve_cases.sh'), args: case,
    depends: [blk_programs, skua_info], suite: 'system', env: system_env, timeout: 180)
endforeach
