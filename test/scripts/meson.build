test('scripts', find_program('scripts_test.py'), suite: 'system')
