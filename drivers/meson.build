drivers_inc = include_directories('.')

# Where the driver modules are installed.
module_dir = get_option('libdir') / 'skua'

subdir('udp')
subdir('sim')
subdir('fault')
subdir('local')
subdir('dpdk')
subdir('verbs')
