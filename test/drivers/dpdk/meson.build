if not dpdk_found
  test('dpdk', find_program('sh'), args: ['-c', 'echo "SKIP: built without DPDK"; exit 77'])
  subdir_done()
endif

dpdk_test = executable('dpdk_test', 'guest_test.cc', 'host_port_test.cc', 'memif_test.cc', 'nic_test.cc',
  dependencies: [gtest_dep, dpdk_dep, skua_dep], override_options: ['optimization=1'])
test('dpdk', dpdk_test, args: '--gtest_filter=-Nic*', protocol: 'gtest', timeout: 120)
test('dpdk_shared_port', dpdk_test, args: '--gtest_filter=SharedPort.*',
  suite: 'threads', protocol: 'gtest', timeout: 120)

link_flood = executable('link-flood', 'flood_main.cc',
  include_directories: '../..', dependencies: dpdk_dep)

test('pci-guest', find_program('pci_test.sh'), suite: 'ci', timeout: 900, is_parallel: false,
  env: {'SKUA_BUILD': meson.project_build_root()},
  depends: [dpdk_test, dpdk_module, contract_test, link_reflector])
