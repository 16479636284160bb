test('base',
  executable('base_test', 'containers_test.cc', 'host_table_test.cc', 'numbers_test.cc', 'timer_wheel_test.cc',
    dependencies: [gtest_dep, base_dep], override_options: ['optimization=1']),
  protocol: 'gtest')
