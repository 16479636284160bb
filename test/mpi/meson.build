# The script builds the same program for MPICH, which is known only when the tests run.
mpi_needs = [skua_info, provider_module, dpdk_module, verbs_module]
open_mpi_dep = dependency('ompi-c', required: false, include_type: 'system')
if open_mpi_dep.found()
  mpi_needs += executable('mpi-phases', 'main.c', 'phases.c', dependencies: open_mpi_dep)
endif

mpi_cases = {
  'udp': 'smoke',
  'shared_memory': 'system',
  'one_sided_on_rma_and_atomics': 'system',
  'a_rank_computes_past_the_timeouts': 'system',
  'eight_ranks_share_one_core': 'system',
  'hosts_with_only_ipv6': 'system',
  'with_keys': 'system',
  'the_page_on_open_mpi': 'system',
  'the_page_on_open_mpi_5': 'ci',
  'the_page_on_mpich': 'ci',
  'hpcc': 'ci',
  'mpich_udp': 'ci',
  'mpich_shared_memory': 'ci',
  'mpich_hosts_with_only_ipv6': 'ci',
}
if dpdk_found
  mpi_cases += {
    'memif': 'system',
    'packet_with_loss': 'system',
    'each_local_rank_has_its_device': 'system',
    'mpich_memif': 'ci',
  }
endif
if verbs_found
  mpi_cases += {'verbs_in_the_guest': 'ci'}
endif

# Ranks poll, so each case fills the machine.
foreach name, suite : mpi_cases
  test('mpi ' + name.replace('_', ' '), find_program('mpi_cases.sh'), args: name,
    depends: mpi_needs, suite: suite, env: system_env, timeout: 600, is_parallel: false)
endforeach
