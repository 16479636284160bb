test('net', executable('net_test', 'ipv6_test.cc', 'net_test.cc',
                       dependencies: [gtest_dep, net_dep], override_options: ['optimization=1']),
  protocol: 'gtest')
