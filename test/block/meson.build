block_test = executable('block_test',
  files('durability_test.cc', 'fairness_test.cc', 'fence_test.cc', 'locator_test.cc',
        'request_test.cc', 'rig.cc', 'volume_test.cc'),
  dependencies: [block_dep, gtest_dep])
test('block', block_test, args: '--gtest_filter=-*Threads*', protocol: 'gtest', timeout: 180)
test('block_threads', block_test, args: '--gtest_filter=*Threads*', protocol: 'gtest',
  suite: 'threads', timeout: 120)
