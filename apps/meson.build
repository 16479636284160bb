subdir('common')
subdir('perf')
subdir('info')
subdir('perf/qualify')
subdir('blk')
subdir('spdk')

skua_perf = executable('skua-perf', files('perf/main.cc'), dependencies: qualify_dep,
  install: true, install_rpath: installed_rpath)
skua_info = executable('skua-info', files('info/main.cc'), dependencies: info_dep,
  install: true, install_rpath: installed_rpath)

# What scripts/demo runs.
alias_target('demo', skua_perf, dpdk_module)

blk_programs = []
if blk_found
  blk_programs += executable('skua-blk', files('blk/main.cc'), blk_client_commands,
    blk_serve_command,
    dependencies: [blk_client_dep, blk_serve_dep,
                   dependency('nlohmann_json', include_type: 'system')],
    install: true, install_rpath: installed_rpath)
endif
if blk_found and nbdkit.found()
  blk_programs += shared_module('nbdkit-skua-plugin', nbdkit_sources,
    name_prefix: '', dependencies: [blk_client_dep, nbdkit],
    # nbdkit may unload it while the gateway's thread still runs.
    link_args: ['-Wl,--version-script=' + nbdkit_exports, '-Wl,-z,nodelete'],
    link_depends: nbdkit_exports,
    install: true, install_dir: nbdkit_plugin_dir, install_rpath: installed_rpath)
  install_man('../doc/nbdkit-skua-plugin.1')
endif

subdir('manual')
