if not dpdk_found
  test('dpdk', find_program('sh'), args: ['-c', 'echo "SKIP: built without DPDK"; exit 77'])
  subdir_done()
endif

dpdk_test = executable('dpdk_test', 'address_test.cc', 'handoff_ring_test.cc',
  'host_port_test.cc', 'in_process_test.cc', 'memif_test.cc', 'nic_test.cc',
  dependencies: [gtest_dep, dpdk_dep], override_options: ['optimization=0'])
test('dpdk', dpdk_test, args: '--gtest_filter=-Nic*:OnAVeth.*:*AnInterface*', protocol: 'gtest', timeout: 120)
test('dpdk_shared_port', dpdk_test, args: '--gtest_filter=SharedPort.*:HandoffRing.*',
  suite: 'threads', protocol: 'gtest', timeout: 120)

# The contract suite and cases of its own, with models in place of DPDK's ports.
model_test = executable('model_test', 'model/ethdev.cc', 'model/ipv6_test.cc',
  'model/model_test.cc', 'model/nic.cc', 'model/shards_test.cc',
  objects: contract_test.extract_all_objects(recursive: false),
  cpp_args: '-DALLOW_EXPERIMENTAL_API',
  link_args: '-Wl,-u,skua_dpdk_driver', dependencies: [gtest_dep, dpdk_dep, driver_table_dep, sim_dep, skua_dep],
  override_options: ['optimization=0'])
foreach part : ['contract', 'cases']
  test('nic_model_' + part, find_program('model/model_test.sh'), args: part, depends: model_test,
    env: {'SKUA_BUILD': meson.project_build_root()}, timeout: 120)
endforeach

xdp_shards_test = executable('xdp_shards_test', 'xdp_shards_test.cc',
  dependencies: [gtest_dep, skua_dep], override_options: ['optimization=0'])
# No sanitizer runs the system tests. Closing the port leaves some 15 KiB that libxdp has allocated.
test('xdp_shards', find_program('xdp_shards_test.sh'), depends: [xdp_shards_test, dpdk_module],
  suite: 'system', env: {'SKUA_BUILD': meson.project_build_root()}, timeout: 120)

link_flood = executable('link-flood', 'flood_main.cc',
  include_directories: '../..', dependencies: dpdk_dep)

foreach name, nic : {'virtio': 'virtio-net-pci', 'vmxnet3': 'vmxnet3', 'igb': 'igb'}
  test('pci-guest-' + name, find_program('pci_test.sh'), args: nic,
    suite: 'ci', timeout: 600, is_parallel: false, env: {'SKUA_BUILD': meson.project_build_root()},
    depends: [dpdk_test, dpdk_module, contract_test, link_reflector, driver_worker_test,
              provider_module, skua_info])
endforeach
