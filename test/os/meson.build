test('lock',
  executable('lock_test', 'lock_test.cc', 'process_local_test.cc',
    dependencies: [os_dep, threads_dep, gtest_dep],
    override_options: ['optimization=1']),
  suite: 'threads', protocol: 'gtest', timeout: 120)

test('routes',
  executable('routes_test', 'resolver_test.cc', 'routes_test.cc',
    dependencies: [os_dep, threads_dep, gtest_dep], override_options: ['optimization=0']),
  protocol: 'gtest', timeout: 120)

# Among the system tests, which no sanitizer runs: its own system calls would be failed too.
test('failing_calls',
  executable('failing_calls_test', 'failing_calls_test.cc',
    dependencies: [skua_dep, gtest_dep], override_options: ['optimization=0']),
  suite: 'system', protocol: 'gtest', timeout: 120)
