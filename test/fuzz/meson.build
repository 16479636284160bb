foreach target, how : {'parsers': {'runs': 200000, 'level': '1'}, 'engine': {'runs': 1000, 'level': '0'}}
  test('fuzz_' + target, find_program('run'), suite: 'ci', timeout: 600,
    args: [target, '-seed=1', '-runs=@0@'.format(how['runs']), '-len_control=0', '-verbosity=0'],
    env: {'SKUA_BUILD': meson.project_build_root(), 'SKUA_FUZZ_OPTIMIZATION': how['level']})
endforeach
