liburing = dependency('liburing', include_type: 'system', required: false)
nbdkit = dependency('nbdkit', include_type: 'system', required: false)
blk_found = liburing.found()
if not blk_found
  summary('skua-blk', 'skipped: needs liburing-dev', section: 'Programs')
  subdir_done()
elif not nbdkit.found()
  summary('nbdkit plugin', 'skipped: needs nbdkit-plugin-dev', section: 'Programs')
endif

blk_needs = [skua_dep, apps_common_dep, threads_dep, liburing]
blk_lib = static_library('skua_blk',
  files('backing_file.cc', 'file_volume.cc', 'protocol.cc', 'ram_volume.cc', 'target.cc'),
  dependencies: blk_needs, pic: true)
blk_dep = declare_dependency(link_with: blk_lib, dependencies: blk_needs)

subdir('client')

nbdkit_plugin_dir = get_option('libdir') / 'nbdkit/plugins'
if system_wide and nbdkit.found()
  nbdkit_plugin_dir = nbdkit.get_variable('plugindir')
endif
