gtest_dep = declare_dependency(
  include_directories: include_directories('.'),
  dependencies: [dependency('gtest_main', include_type: 'system'),
                 dependency('gmock', include_type: 'system')])

subdir('base')

subdir('wire')

subdir('link')

subdir('net')

subdir('os')

subdir('drivers')

subdir('core')

subdir('fuzz')

subdir('api')

subdir('inspect')

subdir('fabric')

subdir('system')

subdir('mpi')

subdir('soak')

subdir('scripts')

subdir('apps')

subdir('blk')

subdir('package')

subdir('compat')
