test('link',
  executable('link_test', 'link_test.cc',
    dependencies: [gtest_dep, driver_table_dep], override_options: ['optimization=1']),
  protocol: 'gtest')
