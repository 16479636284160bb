libibverbs = dependency('libibverbs', version: '>= 1.11', include_type: 'system',
  required: get_option('verbs'))
verbs_found = libibverbs.found()
verbs_module = []
if not verbs_found
  summary('verbs', 'skipped: needs rdma-core 32 or later (libibverbs-dev), and -Dverbs not disabled',
    section: 'Drivers')
  subdir_done()
endif
summary('verbs', 'libibverbs ' + libibverbs.version(), section: 'Drivers')

verbs_needs = [link_dep, os_dep, libibverbs]
verbs_lib = static_library('skua_verbs',
  files('device.cc', 'location.cc', 'neighbours.cc', 'notice_socket.cc', 'own_hosts.cc',
        'ports.cc', 'queue_pair.cc', 'receive_queue.cc', 'registrations.cc', 'send_queue.cc', 'shared_port.cc',
        'verbs_link.cc'),
  include_directories: drivers_inc, dependencies: verbs_needs, pic: true,
  override_options: one_unit)
verbs_dep = declare_dependency(
  link_with: verbs_lib, include_directories: drivers_inc, dependencies: verbs_needs)

verbs_module = shared_module('skua-verbs', link_whole: verbs_lib, dependencies: verbs_needs,
  install: true, install_dir: module_dir)
