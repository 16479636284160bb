if not verbs_found
  test('verbs', find_program('sh'), args: ['-c', 'echo "SKIP: built without rdma-core"; exit 77'])
  subdir_done()
endif

verbs_test = executable('verbs_test', 'verbs_test.cc', 'addresses_test.cc',
  link_whole: verbs_lib, link_args: '-Wl,--wrap=ibv_create_qp',
  dependencies: [gtest_dep, driver_table_dep, verbs_dep], override_options: ['optimization=0'])
test('verbs', verbs_test, args: '--gtest_filter=-SoftRoce*', protocol: 'gtest')

test('verbs-guest', find_program('soft_roce_test.sh'), suite: 'ci', timeout: 600, is_parallel: false,
  env: {'SKUA_BUILD': meson.project_build_root()},
  depends: [verbs_test, driver_worker_test, verbs_module, dpdk_module, provider_module,
            contract_test, link_reflector, shards_test])
