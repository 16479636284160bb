test('crc32c', executable('crc32c_test', 'crc32c_test.cc',
                          dependencies: [gtest_dep, wire_dep, isal_dep]),
  protocol: 'gtest')
