# Each example checks its own result.
foreach name, source : {'active_messages': 'active_messages.cc', 'call': 'call.c',
                        'event_loop': 'event_loop.c'}
  test('example_' + name, executable(name, source, dependencies: skua_dep))
endforeach

test('example_block', executable('block', 'block.c', dependencies: skua_blk_dep))

# These take several processes: the tests of the guides run them.
executable('kv', 'kv.cc', dependencies: skua_dep)
if open_mpi_dep.found()
  executable('ring', 'ring.c', dependencies: open_mpi_dep)
endif

if dpdk_found
  dpdk_embed = executable('dpdk_embed', 'dpdk_embed.c', dependencies: [skua_dep, skua_dpdk_dep])
  test('example_dpdk_embed', files('../../test/system/dpdk_embed_test.sh'),
    depends: dpdk_embed, suite: 'system', env: system_env, timeout: 120)
  test('example_dpdk_embed_static',
    executable('dpdk_embed_static', 'dpdk_embed.c', dependencies: [skua_dep, skua_dpdk_static_dep]),
    args: ['--no-huge', '--no-pci', '--no-shconf', '--no-telemetry', '--vdev=net_ring0',
           '--', '10.0.0.1/24', '10.0.0.1'],
    suite: 'system')
endif
