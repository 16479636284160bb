test('api', executable('api_test', 'api_test.cc', dependencies: [skua_dep, gtest_dep]),
  protocol: 'gtest', timeout: 120)
test('c_api', executable('c_api_test', 'c_api_test.cc', dependencies: [skua_dep, gtest_dep]),
  protocol: 'gtest', timeout: 120)
test('c_calls',
  executable('c_calls_test', 'c_calls_test.cc', '../fabric/heap.cc',
    dependencies: [skua_dep, gtest_dep], override_options: 'unity=off'),
  protocol: 'gtest', timeout: 120)
test('datagram_api',
  executable('datagram_test', 'datagram_test.cc', dependencies: [skua_dep, datagram_dep, gtest_dep]),
  protocol: 'gtest', timeout: 120)
test('calls_api',
  executable('calls_test', 'calls_test.cc', '../fabric/heap.cc',
    include_directories: include_directories('..'), dependencies: [skua_dep, gtest_dep]),
  protocol: 'gtest', timeout: 120, suite: 'threads')
test('keys_api',
  executable('keys_test', 'c_keys_test.cc', 'key_file_test.cc', 'keys_test.cc',
    dependencies: [skua_dep, gtest_dep], override_options: ['optimization=0', 'unity=on']),
  protocol: 'gtest', timeout: 120)
