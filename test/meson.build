gtest_dep = declare_dependency(
  include_directories: include_directories('.'),
  dependencies: [dependency('gtest_main', include_type: 'system'),
                 dependency('gmock', include_type: 'system')])

# The tests of whole programs are in three suites. scripts/test runs 'smoke', with the unit tests.
# 'system' has the rest of those that need no more packages, and 'ci' the slowest.

# Meson starts a cross-built test in the emulator. Those that start programs find it here.
if meson.is_cross_build()
  add_test_setup('emulated', is_default: true, timeout_multiplier: 5,
    exclude_suites: ['smoke', 'system', 'ci'], env: {'SKUA_EMULATOR': meson.project_build_root() / 'run'})
endif

subdir('base')

subdir('wire')

subdir('crypto')

subdir('link')

subdir('net')

subdir('os')

subdir('drivers')

subdir('core')

subdir('fuzz')

subdir('api')

subdir('local')

subdir('inspect')

subdir('fabric')

subdir('system')

subdir('noise')

subdir('mpi')

subdir('scripts')

subdir('apps')

subdir('soak')

subdir('block')

subdir('blk')

subdir('spdk')

subdir('package')

subdir('guides')

subdir('compat')

subdir('cross')
