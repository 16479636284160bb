libbpf = dependency('libbpf', version: '>= 1.0', include_type: 'system', required: false)
bpf_compiler = find_program('clang', required: false)
if not (libbpf.found() and bpf_compiler.found())
  summary('dpdk', 'without packet and xdp, which need clang and libbpf-dev',
    section: 'Drivers')
  subdir_done()
endif
summary('dpdk', 'DPDK ' + libdpdk.version(), section: 'Drivers')

# The kernel's headers include <asm/...>, which Debian keeps in a folder for each architecture.
multiarch = build_machine.cpu_family() + '-linux-gnu'
xdp_filter_object = custom_target(input: 'xdp_filter.bpf.c', output: 'xdp_filter.o',
  command: [bpf_compiler, '-target', 'bpf', '-O2', '-g', '-Wall', '-fdebug-compilation-dir=.',
            '-idirafter', '/usr/include' / multiarch, '-c', '@INPUT@', '-o', '@OUTPUT@'])

dpdk_sources += files(
  'ignored_calls.cc',
  'kernel_device.cc',
  'library_sockets.cc',
  'packet_device.cc',
  'tap_filter.cc',
  'veth_peer.cc',
  'xdp_device.cc',
  'xdp_program.cc',
)
dpdk_sources += custom_target(input: xdp_filter_object, output: 'xdp_filter_object.c',
  command: [find_program('embed.sh'), 'skua_xdp_filter', '@INPUT@'], capture: true)
dpdk_needs += libbpf
dpdk_static_requires += 'libbpf'
dpdk_args += '-DSKUA_HAVE_KERNEL_INTERFACES'
