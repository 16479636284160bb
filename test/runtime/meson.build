test('api', executable('api_test', 'api_test.cc', dependencies: [skua_dep, gtest_dep]),
  protocol: 'gtest', timeout: 120)
test('c_api', executable('c_api_test', 'c_api_test.cc', dependencies: [skua_dep, gtest_dep]),
  protocol: 'gtest', timeout: 120)

test('inspect',
  executable('inspect_test', 'inspect_test.cc', dependencies: [skua_dep, gtest_dep],
    override_options: ['optimization=1']),
  protocol: 'gtest', timeout: 120)

test('lock',
  executable('lock_test', 'lock_test.cc', dependencies: [runtime_dep, gtest_dep],
    override_options: ['optimization=1']),
  suite: 'threads', protocol: 'gtest', timeout: 120)
