# Scripts that run the real programs. They source lib.sh, which finds the build through this.
system_env = environment({'SKUA_BUILD': meson.project_build_root()})

test('network', find_program('network_test.sh'), suite: 'system', env: system_env, timeout: 60)
