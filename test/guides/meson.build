# Each guide, and the programs that it needs. The appliance installs all that `ninja` has built.
guides = {
  'appliance': ['cmake', 'make', 'meson'],
  'stress-test': ['tc'],
  'storage-target': ['fio', 'nbdcopy', 'nbdinfo', 'nbdkit'],
  'mpi-job': ['fi_info', 'mpicc', 'mpirun.openmpi', 'pgrep'],
}
foreach guide, programs : guides
  test('guide_' + guide, find_program('cases.sh'), args: [guide] + programs,
    suite: 'ci', env: system_env, timeout: 600)
endforeach

test('guide_follower', find_program('follow_test.py'))
