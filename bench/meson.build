bench_inc = include_directories('.')

subdir('pair')
subdir('sim')
