test('inspect',
  executable('inspect_test', 'inspect_test.cc', dependencies: [skua_dep, gtest_dep],
    override_options: ['optimization=1']),
  protocol: 'gtest', timeout: 120)
