soak_peer = executable('soak_peer', files('soak_peer.cc'), dependencies: skua_dep)
test('soak', find_program('run'), args: '3', suite: 'system', env: system_env, depends: soak_peer,
  timeout: 120)
foreach mix : ['keyed', 'release']
  test('soak_together_' + mix, find_program('together'), args: ['3', mix], suite: 'ci',
    env: system_env, depends: [soak_peer, skua_info], timeout: 900)
endforeach
