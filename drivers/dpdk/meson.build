libdpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system',
  required: get_option('dpdk'))
dpdk_found = libdpdk.found()
dpdk_module = []
if not dpdk_found
  summary('dpdk', 'skipped: needs DPDK 22.11 or later (libdpdk-dev), and -Ddpdk not disabled',
    section: 'Drivers')
  subdir_done()
endif

dpdk_sources = files(
  'bindings.cc',
  'control_plane.cc',
  'device.cc',
  'dpdk_driver.cc',
  'eal.cc',
  'ethdev_link.cc',
  'fork.cc',
  'handoff_ring.cc',
  'host/host_device.cc',
  'host/host_ports.cc',
  'kernel/kernel_interface.cc',
  'kernel/kernel_routes.cc',
  'kernel_ports.cc',
  'mbuf_pool.cc',
  'memif/control_socket.cc',
  'memif/doorbell.cc',
  'memif/meeting_point.cc',
  'memif/memif_device.cc',
  'memif/memif_port.cc',
  'memif/relay.cc',
  'nic/control_thread.cc',
  'nic/dma_map.cc',
  'nic/flow_steering.cc',
  'nic/interrupts.cc',
  'nic/nic_device.cc',
  'nic/probe.cc',
  'nic/profile.cc',
  'nic/removal_watch.cc',
  'nic/rss_steering.cc',
  'nic/rss_table.cc',
  'nic/setup.cc',
  'nic/sharing.cc',
  'port.cc',
  'port_demux.cc',
  'port_range.cc',
  'queue.cc',
  'receiver.cc',
  'router.cc',
  'sender.cc',
  'shared_port.cc', 'spray_ports.cc',
  'telemetry.cc',
  'wired_device.cc',
  'zero_copy.cc',
)
dpdk_needs = [net_dep, os_dep, libdpdk, threads_dep]
dpdk_inc = [drivers_inc]
dpdk_args = ['-DALLOW_EXPERIMENTAL_API']
dpdk_static_requires = ['libmnl']
subdir('kernel')

# Most bursts hold one frame, and a vectorised loop costs it 12 instructions to set up.
short_loops = cxx.get_supported_arguments('-fno-tree-vectorize', '-fno-unswitch-loops')

dpdk_lib = static_library('skua_dpdk', dpdk_sources,
  cpp_args: dpdk_args + scalar_fields + short_loops,
  include_directories: dpdk_inc, dependencies: dpdk_needs, pic: true, override_options: one_unit)
dpdk_dep = declare_dependency(
  link_with: dpdk_lib, include_directories: dpdk_inc, dependencies: dpdk_needs)

# Never unloaded: the EAL's threads and the fork handlers run its code. Users of <skua/dpdk.h> link
# to the same file that the library would load.
dpdk_module = shared_library('skua-dpdk',
  link_whole: dpdk_lib, dependencies: dpdk_needs,
  link_args: ['-Wl,-z,nodelete', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map', install: true, install_dir: module_dir)
dpdk_archive = static_library('skua-dpdk',
  link_whole: [dpdk_lib, net_lib, os_lib, link_lib, base_lib],
  install: true, install_dir: module_dir)

skua_dpdk_dep = declare_dependency(
  link_with: dpdk_module, include_directories: public_inc, dependencies: libdpdk)
skua_dpdk_static_dep = declare_dependency(
  link_with: dpdk_archive, link_args: '-Wl,-u,skua_dpdk_driver', include_directories: public_inc,
  dependencies: dpdk_needs)
meson.override_dependency('skua-dpdk', skua_dpdk_dep)
meson.override_dependency('skua-dpdk-static', skua_dpdk_static_dep)

install_headers(dpdk_header, subdir: 'skua')
pkgconfig = import('pkgconfig')
pkgconfig.generate(name: 'skua-dpdk', description: 'Skua on a port of your own DPDK',
  libraries: ['-L${libdir}/skua', '-Wl,-rpath,${libdir}/skua', '-lskua-dpdk'],
  requires: ['skua', 'libdpdk'])
pkgconfig.generate(name: 'skua-dpdk-static', description: 'Skua\'s DPDK driver, linked statically',
  libraries: ['-L${libdir}/skua', '-Wl,-u,skua_dpdk_driver', '-l:libskua-dpdk.a', '-lstdc++', '-lm'],
  requires: ['skua', 'libdpdk', 'absl_flat_hash_map'] + dpdk_static_requires)
