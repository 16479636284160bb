# The Python here is written from doc/wire.md alone. Change it from that page, never from lib/.
noise_skua_end = executable('noise_skua_end', files('skua_end.cc'), dependencies: skua_dep)
test('noise', find_program('noise_test.py'), args: noise_skua_end, suite: 'system', timeout: 180)
