blk_serve_needs = [skua_blk_dep, apps_common_dep, threads_dep, liburing]
blk_serve_lib = static_library('skua_blk_serve',
  files('access.cc', 'backing_file.cc', 'disk_labels.cc', 'file_queue.cc', 'hole_finder.cc',
        'identity.cc', 'options.cc', 'other_users.cc', 'ram.cc', 'ring.cc', 'server.cc',
        'shard.cc', 'side_thread.cc', 'volume.cc'),
  dependencies: blk_serve_needs)
blk_serve_dep = declare_dependency(link_with: blk_serve_lib, dependencies: blk_serve_needs)
blk_serve_command = files('command.cc')

configure_file(input: 'skua-blk.service.in', output: 'skua-blk.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system')
