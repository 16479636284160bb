# Each example checks its own result.
foreach name, source : {'active_messages': 'active_messages.cc', 'event_loop': 'event_loop.c'}
  test('example_' + name, executable(name, source, dependencies: skua_dep))
endforeach

if dpdk_found
  foreach name, driver : {'dpdk_embed': skua_dpdk_dep, 'dpdk_embed_static': skua_dpdk_static_dep}
    test('example_' + name,
      executable(name, 'dpdk_embed.c', dependencies: [skua_dep, driver], link_language: 'cpp'),
      args: ['--no-huge', '--no-pci', '--no-shconf', '--no-telemetry', '--vdev=net_ring0',
             '--', '10.0.0.1/24', '10.0.0.1'])
  endforeach
endif
