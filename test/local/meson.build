local_test = executable('local_test', 'door_test.cc', 'process_test.cc', 'rig.cc',
  include_directories: include_directories('..'), dependencies: [skua_dep, gtest_dep],
  override_options: ['optimization=0', 'unity=on'])
test('local', local_test, protocol: 'gtest', timeout: 180, suite: 'system')
