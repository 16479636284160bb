# Not this folder itself, where the script `compare` would pass for <compare>.
bench_inc = include_directories('..')

subdir('pair')
subdir('micro')
subdir('sim')
