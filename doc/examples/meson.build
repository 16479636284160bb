# Each example checks its own result.
foreach name, source : {'active_messages': 'active_messages.cc', 'event_loop': 'event_loop.c'}
  test('example_' + name, executable(name, source, dependencies: skua_dep))
endforeach
