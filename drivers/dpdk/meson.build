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
  'biased_lock.cc',
  'device.cc',
  'dpdk_driver.cc',
  'eal.cc',
  'ethdev_link.cc',
  'inbox.cc',
  'kernel_ports.cc',
  'mbuf_pool.cc',
  'memif/control_socket.cc',
  'memif/doorbell.cc',
  'memif/meeting_point.cc',
  'memif/memif_device.cc',
  'memif/memif_port.cc',
  'memif/relay.cc',
  'port.cc',
  'process.cc',
  'queue.cc',
  'receiver.cc',
  'sender.cc',
  'switchboard.cc',
  'wired_device.cc',
)
dpdk_needs = [net_dep, libdpdk, threads_dep]
dpdk_args = ['-DALLOW_EXPERIMENTAL_API']
subdir('kernel')

dpdk_lib = static_library('skua_dpdk', dpdk_sources,
  cpp_args: dpdk_args,
  include_directories: drivers_inc, dependencies: dpdk_needs, pic: true)
dpdk_dep = declare_dependency(
  link_with: dpdk_lib, include_directories: drivers_inc, dependencies: dpdk_needs)

# Never unloaded: the EAL's threads and the fork handlers run its code.
dpdk_module = shared_module('skua-dpdk',
  link_whole: dpdk_lib, dependencies: dpdk_needs, link_args: '-Wl,-z,nodelete',
  install: true, install_dir: module_dir)
