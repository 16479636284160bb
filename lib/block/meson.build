block_needs = [skua_dep, declare_dependency(include_directories: base_inc)]
block_lib = static_library('skua_block',
  files('protocol.cc', 'c/initiator.cc', 'c/target.cc'),
  files('initiator/initiator.cc', 'initiator/inquiry.cc', 'initiator/locator.cc',
        'initiator/name_lookup.cc', 'initiator/outcome.cc', 'initiator/run_watch.cc',
        'initiator/session.cc', 'initiator/transfer.cc'),
  files('target/admission.cc', 'target/block_lock.cc', 'target/buffer_pool.cc', 'target/catalog.cc',
        'target/executor.cc', 'target/fence.cc', 'target/io_plan.cc', 'target/roster.cc',
        'target/shared_state.cc', 'target/target.cc'),
  dependencies: block_needs, pic: true, override_options: one_unit)
block_dep = declare_dependency(link_with: block_lib, dependencies: block_needs)

block_exports = meson.current_source_dir() / 'libskua-blk.map'
skua_blk_lib = shared_library('skua-blk', link_whole: block_lib, dependencies: block_needs,
  # A name look-up may still be running its code when the host unloads it.
  link_args: ['-Wl,--version-script=' + block_exports, '-Wl,-z,nodelete'],
  link_depends: block_exports, version: meson.project_version(),
  install: true, install_rpath: installed_rpath)
skua_blk_dep = declare_dependency(link_with: skua_blk_lib, dependencies: skua_dep)
meson.override_dependency('skua-blk', skua_blk_dep)

import('pkgconfig').generate(name: 'skua-blk', description: 'Block storage over Skua',
  libraries: ['-L${libdir}', '-lskua-blk'], requires: 'skua')
