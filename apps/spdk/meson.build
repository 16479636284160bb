spdk_bdev = dependency('spdk_bdev', method: 'pkg-config', include_type: 'system',
  required: get_option('spdk'))
spdk_found = spdk_bdev.found()
spdk_module = []

# It needs no SPDK, and so is tested everywhere.
loss_watch_source = files('bdev/loss_watch.cc')

if not spdk_found
  summary('SPDK module', 'skipped: needs SPDK on pkg-config\'s path, and -Dspdk not disabled',
    section: 'Programs')
  subdir_done()
endif

# SPDK's symbols are left to the host program. Linking them here would bring a second SPDK into a
# program that has the static one.
spdk_needs = [spdk_bdev.partial_dependency(compile_args: true, includes: true), skua_blk_dep,
              apps_common_dep]
spdk_support_lib = static_library('skua_spdk_support', files('json_rpc.cc', 'reactor.cc'),
  dependencies: spdk_needs, pic: true)
spdk_support_dep = declare_dependency(link_with: spdk_support_lib, dependencies: spdk_needs)

spdk_module = shared_library('skua-spdk', loss_watch_source,
  files('bdev/channel.cc', 'bdev/disk.cc', 'bdev/module.cc', 'bdev/remote.cc'),
  files('target/export.cc', 'target/module.cc', 'target/shard.cc', 'target/target.cc',
        'target/target_options.cc', 'target/volume.cc'),
  dependencies: spdk_support_dep, override_options: 'b_lundef=false',
  install: true, install_rpath: installed_rpath)

# A program calls nothing in it, so the linker has to be told to keep it.
import('pkgconfig').generate(name: 'skua-spdk', description: 'Skua\'s bdev and target for SPDK',
  libraries: ['-L${libdir}', '-Wl,--push-state,--no-as-needed,-lskua-spdk,--pop-state'])
install_data('skua_rpc.py', install_dir: get_option('datadir') / 'skua/spdk')
