if not blk_found
  subdir_done()
endif

blk_test = executable('blk_test', 'blk_test.cc', dependencies: [blk_dep, gtest_dep])
test('blk', blk_test, args: '--gtest_filter=-*Threads*', protocol: 'gtest', timeout: 120)
test('blk_threads', blk_test, args: '--gtest_filter=*Threads*', protocol: 'gtest',
  suite: 'threads', timeout: 120)

foreach case : ['file', 'loss', 'memif', 'restart', 'refusals', 'full_disk', 'device']
  test('blk_' + case, find_program('nbd_cases.sh'), args: case,
    depends: [blk_programs, dpdk_module], suite: 'system', env: system_env, timeout: 240)
endforeach
