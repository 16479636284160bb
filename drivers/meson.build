drivers_inc = include_directories('.')

subdir('udp')
subdir('sim')
subdir('fault')
subdir('dpdk')
subdir('verbs')
