foreach target, runs : {'parsers': 200000, 'engine': 8000}
  test('fuzz_' + target, find_program('run'), suite: 'ci', timeout: 600,
    args: [target, '-seed=1', '-runs=@0@'.format(runs), '-len_control=0', '-verbosity=0'],
    env: {'SKUA_BUILD': meson.project_build_root()})
endforeach
