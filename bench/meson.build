bench_inc = include_directories('.')

subdir('pair')
subdir('micro')
subdir('sim')
