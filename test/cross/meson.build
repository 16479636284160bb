if not meson.is_cross_build()
  subdir_done()
endif

foreach name, program : {
  'messages_cross_a_bad_link': soak_peer,
  'arm64_qualifies_with_x86': skua_perf,
  'x86_qualifies_with_arm64': skua_perf,
}
  test(name.replace('_', ' '), find_program('cases.sh'), args: name, depends: program,
    env: system_env, timeout: 120, is_parallel: false)
endforeach

# For CI: all of the core's cases take an emulator many minutes.
sample = ['ActiveMessages.*', 'Wire.*', 'Handshake.*', 'Restart.*', 'PathMtu.*', '*Atomic*',
          '*Batching.*', 'RandomWorkload.FollowsTheModelUnderFaults*']
test('core sample', core_test, args: '--gtest_filter=' + ':'.join(sample),
  env: {'SKUA_SEEDS': '1:4'}, protocol: 'gtest', timeout: 120)
