test('crypto', executable('crypto_test', 'crypto_test.cc', dependencies: [gtest_dep, crypto_dep]),
  protocol: 'gtest')
