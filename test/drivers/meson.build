# The contract suite. rig.h says how to run it on any device.
link_reflector = executable('link-reflector', 'reflector_main.cc',
  include_directories: '..', dependencies: driver_table_dep)
contract_test = executable('contract_test',
  'contract.cc', 'contract_hosts_test.cc', 'contract_test.cc', 'rig.cc',
  dependencies: [gtest_dep, driver_table_dep, sim_dep], override_options: ['optimization=1'])
test('contract', contract_test, depends: link_reflector, protocol: 'gtest', timeout: 120)

test('drivers',
  executable('drivers_test', 'fat_tree_test.cc', 'sim_test.cc', 'udp_network_test.cc', 'udp_test.cc',
    dependencies: [gtest_dep, driver_table_dep, sim_dep], override_options: ['optimization=1']),
  protocol: 'gtest', timeout: 120)

driver_worker_test = executable('worker_test', 'worker_test.cc',
  dependencies: [gtest_dep, skua_dep], override_options: ['optimization=1'])

shards_test = executable('shards_test', 'shards_test.cc', dependencies: [gtest_dep, skua_dep])
test('shards', shards_test, depends: dpdk_module, suite: 'threads', protocol: 'gtest', timeout: 120)

subdir('dpdk')
subdir('verbs')
