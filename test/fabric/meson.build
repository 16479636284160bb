fabric_options = ['optimization=0', 'unity=on', 'unity_size=100']
# The provider still serves wait sets and poll sets, which libfabric 2.x deprecates.
fabric_deps = [gtest_dep, libfabric_dep, threads_dep, dependency('dl'),
               declare_dependency(compile_args: '-Wno-deprecated-declarations')]
fabric_rig = static_library('fabric_rig', 'rig.cc', dependencies: fabric_deps,
  override_options: fabric_options)

fabric_test = executable('fabric_test',
  files('address_test.cc', 'completion_test.cc', 'connection_test.cc', 'context_test.cc',
        'cost_test.cc', 'datagram_test.cc', 'heap.cc', 'info_test.cc', 'memory_test.cc',
        'message_test.cc', 'object_test.cc', 'random_test.cc', 'stream_test.cc'),
  files('cause_test.cc', 'family_test.cc', 'flags_test.cc', 'hints_test.cc', 'level_test.cc',
        'vector_test.cc'),
  link_with: fabric_rig, dependencies: fabric_deps, override_options: fabric_options)
fabric_threads_test = executable('fabric_threads_test',
  'close_test.cc', 'fork_test.cc', 'listener_test.cc', 'sleep_test.cc', 'thread_test.cc',
  link_with: fabric_rig, dependencies: fabric_deps, override_options: fabric_options)
fabric_keys_test = executable('fabric_keys_test',
  'key_choice_test.cc', 'key_rig.cc', 'key_traffic_test.cc',
  link_with: fabric_rig, dependencies: fabric_deps, override_options: fabric_options)
connection_peer = executable('connection_peer', 'connection_peer_main.cc',
  link_with: fabric_rig, dependencies: fabric_deps, override_options: fabric_options)

test('fabric', fabric_test, depends: provider_module, env: provider_env,
  protocol: 'gtest', timeout: 180)
test('fabric_threads', fabric_threads_test, depends: provider_module, env: provider_env,
  suite: 'threads', protocol: 'gtest', timeout: 180)
test('fabric_guards', find_program('guards_test.sh'), args: [provider_module, skua_lib])
test('fabric_under_libfabric_2', find_program('libfabric2_test.sh'), args: fabric_test,
  depends: provider_module, env: {'SKUA_BUILD': meson.project_build_root()},
  suite: 'ci', timeout: 180)

test('fabric_keys', fabric_keys_test, depends: provider_module, env: provider_env,
  protocol: 'gtest', timeout: 180)
test('fabric_keys_under_libfabric_2', find_program('libfabric2_test.sh'),
  args: [fabric_keys_test, '--gtest_filter=-Keyed*'],
  depends: provider_module, env: {'SKUA_BUILD': meson.project_build_root()},
  suite: 'ci', timeout: 180)
foreach name, suite : {'pingpong': 'system', 'against_the_release': 'ci'}
  test('fabric keys ' + name.replace('_', ' '), find_program('key_cases.sh'), args: name,
    depends: provider_module, env: {'SKUA_BUILD': meson.project_build_root()},
    suite: suite, timeout: 900)
endforeach

fabric_peer = executable('fabric-peer', 'peer_main.cc',
  link_with: fabric_rig, dependencies: fabric_deps, override_options: fabric_options)
foreach name : ['two_networks', 'only_link_local_addresses', 'a_client_changes_its_address',
                'a_nat_mapping_expires', 'a_keepalive_holds_a_nat_mapping', 'the_path_shrinks',
                'the_path_shrinks_with_no_icmp', 'each_interface_is_a_device']
  test('fabric ' + name.replace('_', ' '), find_program('network_test.sh'), args: name,
    depends: [provider_module, fabric_peer], env: {'SKUA_BUILD': meson.project_build_root()},
    suite: 'system', timeout: 180)
endforeach

if dpdk_found
  memif_env = provider_env
  memif_env.set('SKUA_TEST_LINK', 'memif')
  # The DPDK driver can leak a descriptor when an allocation fails.
  test('fabric_memif', fabric_test, args: '--gtest_filter=-*Allocation*Fail*',
    depends: [provider_module, dpdk_module], env: memif_env, protocol: 'gtest', timeout: 180)
  test('fabric_threads_memif', fabric_threads_test, depends: [provider_module, dpdk_module],
    env: memif_env, protocol: 'gtest', timeout: 180)
endif
