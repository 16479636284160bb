subdir('common')
subdir('perf')

skua_perf = executable('skua-perf', files('perf/main.cc'), dependencies: perf_dep, install: true)

# What scripts/demo runs.
alias_target('demo', skua_perf, dpdk_module)
