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
  link_with: fabric_rig, dependencies: fabric_deps, override_options: fabric_options)
fabric_threads_test = executable('fabric_threads_test',
  'close_test.cc', 'fork_test.cc', 'sleep_test.cc', 'thread_test.cc',
  link_with: fabric_rig, dependencies: fabric_deps, override_options: fabric_options)

test('fabric', fabric_test, depends: provider_module, env: provider_env,
  protocol: 'gtest', timeout: 180)
test('fabric_threads', fabric_threads_test, depends: provider_module, env: provider_env,
  suite: 'threads', protocol: 'gtest', timeout: 180)
test('fabric_guards', find_program('guards_test.sh'), args: [provider_module, skua_lib])
test('fabric_under_libfabric_2', find_program('libfabric2_test.sh'), args: fabric_test,
  depends: provider_module, env: {'SKUA_BUILD': meson.project_build_root()},
  suite: 'ci', timeout: 180)

if dpdk_found
  memif_env = provider_env
  memif_env.set('SKUA_TEST_LINK', 'memif')
  # The DPDK driver can leak a descriptor when an allocation fails.
  test('fabric_memif', fabric_test, args: '--gtest_filter=-*Allocation*Fail*',
    depends: [provider_module, dpdk_module], env: memif_env, protocol: 'gtest', timeout: 180)
  test('fabric_threads_memif', fabric_threads_test, depends: [provider_module, dpdk_module],
    env: memif_env, protocol: 'gtest', timeout: 180)
endif
