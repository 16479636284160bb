# Scripts that run the real programs. They source lib.sh, which finds the build through this.
system_env = environment({'SKUA_BUILD': meson.project_build_root()})

test('network', find_program('network_test.sh'), suite: 'system', env: system_env, timeout: 60)

if dpdk_found
  dpdk_test_needs = [contract_test, link_reflector, dpdk_test, dpdk_module, skua_info]
  test('memif', find_program('memif_test.sh'), depends: dpdk_test_needs,
    suite: 'smoke', env: system_env, timeout: 120)
  foreach kind : ['memif', 'xdp']
    test(kind + '_kill', find_program('kill_test.sh'), args: kind,
      depends: [link_flood, dpdk_module, skua_info], suite: 'system', env: system_env, timeout: 180)
  endforeach
  foreach ends : [['packet', 'packet'], ['xdp', 'xdp'], ['packet', 'udp']]
    test('_'.join(['pingpong'] + ends), find_program('interface_pingpong_test.sh'), args: ends,
      depends: [provider_module, dpdk_module, skua_info],
      suite: 'system', env: system_env, timeout: 180)
  endforeach
  foreach kind : ['packet', 'xdp']
    test(kind + '_link', find_program('interface_link_test.sh'), args: kind,
      depends: dpdk_test_needs, suite: 'system', env: system_env, timeout: 180)
    test(kind + '_addresses', find_program('interface_address_test.sh'), args: kind,
      depends: dpdk_test_needs + skua_perf, suite: 'system', env: system_env, timeout: 180)
  endforeach
endif

foreach kind : dpdk_found ? ['udp', 'packet', 'xdp'] : ['udp']
  test(kind + '_traffic', find_program('interface_traffic_test.sh'), args: kind,
    depends: [skua_perf, skua_info, dpdk_module], suite: 'smoke', env: system_env, timeout: 180)
endforeach

foreach kind : ['udp', 'release'] + (dpdk_found ? ['packet', 'xdp'] : [])
  test('one_port_' + kind, find_program('one_port_test.sh'), args: kind,
    depends: [connection_peer, provider_module, skua_info, dpdk_module],
    suite: kind == 'release' ? 'ci' : 'system', env: system_env, timeout: 900)
endforeach

pingpongs = [['udp', 'rdm']]
if dpdk_found
  pingpongs += [['memif-as-user', 'rdm'], ['memif', 'msg'], ['memif', 'dgram'], ['memif', 'rxd'],
                ['memif', 'rxm']]
endif
foreach run : pingpongs
  test('_'.join(['pingpong'] + run), find_program('pingpong_test.sh'), args: run,
    depends: [provider_module, dpdk_module], suite: 'smoke', env: system_env, timeout: 120)
endforeach

# Each has two polling processes, and waits for what it expects.
rail_cases = {
  'both_carry_data_and_skua_info_shows_them': 'smoke',
  'a_peer_with_one_rail_uses_that': 'system',
  'fails_and_returns 0': 'system',
  'fails_and_returns 1': 'ci',
  'one_key_serves_all_rails': 'system',
  'ipv6_fails_over': 'ci',
  'dual_stack_hosts_pair_their_rails': 'ci',
  'libfabric_has_one_domain': 'system',
  'tshark_decodes_probes_and_marks': 'ci',
}
spraying_cases = {
  'the_receiver_needs_no_setting udp': 'system',
  'keys_and_ipv6 udp': 'ci',
  'a_dead_uplink_is_left_out udp': 'ci',
  'shards_share_a_port udp': 'ci',
  'a_firewall_opens_only_the_real_port udp': 'ci',
  'a_client_is_behind_nat udp': 'ci',
}
if dpdk_found
  rail_cases += {'drivers_mix xdp': 'ci'}
  spraying_cases += {
    'the_receiver_needs_no_setting packet': 'system',
    'keys_and_ipv6 xdp': 'ci',
    'shards_share_a_port packet': 'ci',
  }
endif
foreach script, cases : {'rails': rail_cases, 'spraying': spraying_cases}
  foreach name, suite : cases
    test(script + ' ' + name.replace('_', ' '), find_program(script + '_test.sh'),
      args: name.split(), depends: [skua_perf, skua_info, provider_module, dpdk_module],
      suite: suite, env: system_env, timeout: 120, is_parallel: false)
  endforeach
endforeach

test('addresses', find_program('addresses_test.sh'),
  depends: [skua_perf, skua_info, provider_module, contract_test, link_reflector],
  suite: 'system', env: system_env, timeout: 180)
