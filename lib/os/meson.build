os_needs = [base_dep, dependency('libmnl', include_type: 'system')]
os_lib = static_library('skua_os',
  files('address.cc', 'biased_lock.cc', 'interfaces.cc', 'locking.cc', 'netlink.cc',
        'network_watch.cc', 'own_address.cc', 'resolver.cc', 'routes.cc', 'socket.cc',
        'wakeup_fd.cc'),
  dependencies: os_needs, pic: true, override_options: one_unit)
os_dep = declare_dependency(link_with: os_lib, dependencies: os_needs)
