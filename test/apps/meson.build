test('apps', executable('apps_test', files('common_test.cc'),
    dependencies: [gtest_dep, apps_common_dep]),
  protocol: 'gtest')
