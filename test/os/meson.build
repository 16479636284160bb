test('lock',
  executable('lock_test', 'lock_test.cc', 'process_local_test.cc',
    dependencies: [os_dep, threads_dep, gtest_dep],
    override_options: ['optimization=1']),
  suite: 'threads', protocol: 'gtest', timeout: 120)
