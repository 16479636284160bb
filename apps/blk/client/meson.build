blk_client_needs = [skua_blk_dep, apps_common_dep, threads_dep]
blk_client_lib = static_library('skua_blk_client', files('gateway.cc', 'initiator.cc'),
  dependencies: blk_client_needs, pic: true)
blk_client_dep = declare_dependency(link_with: blk_client_lib, dependencies: blk_client_needs)

blk_client_commands = files('bench.cc', 'list.cc', 'poll_loop.cc')
nbdkit_sources = files('nbdkit_plugin.cc', 'plugin_parameters.cc')
nbdkit_exports = meson.current_source_dir() / 'nbdkit_plugin.map'
