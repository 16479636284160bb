if not blk_found
  subdir_done()
endif

foreach case : ['file', 'loss', 'memif', 'restart', 'refusals', 'full_disk', 'device', 'keys']
  test('blk_' + case, find_program('nbd_cases.sh'), args: case,
    depends: [blk_programs, dpdk_module, skua_info], suite: 'system', env: system_env, timeout: 240)
endforeach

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
