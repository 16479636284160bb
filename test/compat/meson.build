release_provider = shared_module('release-fi', 'release_provider.cc',
  dependencies: [libfabric_dep, dependency('dl')])

# It links neither version: it loads both.
compat_test = executable('compat_test',
  files('atomic_test.cc', 'message_test.cc', 'native_peer.cc', 'pairing.cc', 'peer_test.cc',
        'provider_peer.cc', 'provider_test.cc', 'remote_test.cc'),
  link_with: fabric_rig, dependencies: [base_dep, fabric_deps], override_options: fabric_options)

first_api = executable('first_api', 'first_api.cc', dependencies: skua_dep,
  override_options: ['optimization=0'])

foreach case, needs : {
  'wire': [compat_test, release_provider, provider_module, skua_lib],
  'block': blk_programs,
  'block_volumes': blk_programs,
  'block_upgrade': blk_programs,
  'block_device': blk_programs,
  'examples': skua_lib,
  'api': [first_api, skua_lib],
  'dpdk_example': [skua_lib, dpdk_module],
  'results': skua_perf,
  'keys': [skua_perf, skua_info],
  'paths': [skua_perf, skua_info],
}
  # Whichever comes first builds the release, and the others wait for it.
  test('compat_' + case, find_program('cases.sh'), args: case, depends: needs,
    suite: 'ci', env: system_env, timeout: 900)
endforeach
