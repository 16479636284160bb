test('api', executable('api_test', 'api_test.cc', dependencies: [skua_dep, gtest_dep]),
  protocol: 'gtest', timeout: 120)
