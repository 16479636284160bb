soak_peer = executable('soak_peer', files('soak_peer.cc'), dependencies: skua_dep)
test('soak', find_program('run'), args: '3', suite: 'system', env: system_env, depends: soak_peer,
  timeout: 120)
