test('api', executable('api_test', 'api_test.cc', dependencies: [skua_dep, gtest_dep]),
  protocol: 'gtest', timeout: 120)
test('c_api', executable('c_api_test', 'c_api_test.cc', dependencies: [skua_dep, gtest_dep]),
  protocol: 'gtest', timeout: 120)
test('datagram_api',
  executable('datagram_test', 'datagram_test.cc', dependencies: [skua_dep, gtest_dep]),
  protocol: 'gtest', timeout: 120)
