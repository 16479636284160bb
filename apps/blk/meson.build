liburing = dependency('liburing', include_type: 'system', required: false)
nbdkit = dependency('nbdkit', include_type: 'system', required: false)
blk_found = liburing.found()
if not blk_found
  summary('skua-blk', 'skipped: needs liburing-dev', section: 'Programs')
  subdir_done()
elif not nbdkit.found()
  summary('nbdkit plugin', 'skipped: needs nbdkit-plugin-dev', section: 'Programs')
endif

subdir('client')
subdir('serve')

nbdkit_plugin_dir = get_option('libdir') / 'nbdkit/plugins'
if system_wide and nbdkit.found()
  nbdkit_plugin_dir = nbdkit.get_variable('plugindir')
endif
