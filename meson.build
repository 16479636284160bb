project('skua', 'cpp', 'c',
  version: '0.2.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: ['cpp_std=c++20', 'c_std=gnu11', 'buildtype=release', 'warning_level=2',
                    'b_ndebug=if-release', 'unity=on', 'unity_size=100'])

cxx = meson.get_compiler('cpp')

# Each is DPDK's own baseline, and gives the CRC32C instruction.
if host_machine.cpu_family() == 'x86_64'
  baseline = ['-msse4.2']
elif host_machine.cpu_family() == 'aarch64'
  baseline = cxx.get_define('__ARM_FEATURE_CRC32') == '' ? ['-march=armv8-a+crc'] : []
else
  error('Skua runs on x86-64 and arm64, and not on ' + host_machine.cpu_family())
endif

add_project_arguments(baseline,
  cxx.get_supported_arguments('-Wshadow=local', '-Wno-missing-field-initializers'),
  '-fvisibility=hidden', '-fvisibility-inlines-hidden',
  '-DSKUA_VERSION="@0@"'.format(meson.project_version()),
  language: 'cpp')

threads_dep = dependency('threads')
absl_dep = declare_dependency(dependencies: [
  dependency('absl_flat_hash_map', include_type: 'system'),
  dependency('absl_statusor', include_type: 'system'),
  dependency('absl_strings', include_type: 'system'),
  dependency('absl_str_format', include_type: 'system'),
])

# libfabric and nbdkit look only in folders of their own. An install for the whole system goes
# there, and any other stays within its prefix.
system_wide = get_option('prefix') in ['/usr', '/usr/local']
installed_rpath = get_option('prefix') == '/usr' ? '' : get_option('prefix') / get_option('libdir')

# Each part of the library is one translation unit, whatever the option `unity` says: the data path
# inlines across its files, and every build has the code that was measured.
one_unit = ['unity=on', 'unity_size=100']

# For the data path: a wide load of fields that were just stored one by one stalls the processor.
scalar_fields = cxx.get_supported_arguments('-fno-tree-slp-vectorize')

subdir('lib/include')
subdir('lib/base')
subdir('lib/wire')
subdir('lib/crypto')
subdir('lib/link')
subdir('lib/net')
subdir('lib/os')
subdir('drivers')
subdir('lib/packet')
subdir('lib/message')
subdir('lib/cm')
subdir('lib/service')
subdir('lib/datagram')
subdir('lib/inspect')
subdir('lib/worker')
subdir('lib/api')
subdir('lib/block')

# A project that embeds Skua needs only the library and its drivers.
if meson.is_subproject()
  subdir_done()
endif

subdir('cmake')
subdir('lib/fabric')
subdir('apps')
if get_option('benchmarks') or get_option('tests')
  subdir('test/cluster')
endif
if get_option('benchmarks')
  subdir('bench')
endif
if get_option('tests')
  subdir('test')
  subdir('doc/examples')
endif
