subdir('common')
subdir('perf')
subdir('info')

skua_perf = executable('skua-perf', files('perf/main.cc'), dependencies: perf_dep, install: true)
skua_info = executable('skua-info', files('info/main.cc'), dependencies: info_dep, install: true)

# What scripts/demo runs.
alias_target('demo', skua_perf, dpdk_module)
