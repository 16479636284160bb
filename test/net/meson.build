test('net', executable('net_test', 'net_test.cc', dependencies: [gtest_dep, net_dep],
                       override_options: ['optimization=1']),
  protocol: 'gtest')
