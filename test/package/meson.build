# These install what `ninja` has built, or build again, so they run alone.
foreach case : ['install', 'deb', 'cmake', 'clone', 'subproject']
  test('package_' + case, find_program('cases.sh'), args: case,
    suite: 'ci', env: system_env, is_parallel: false, timeout: 900)
endforeach
