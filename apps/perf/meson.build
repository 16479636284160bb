perf_deps = [skua_dep, apps_common_dep, threads_dep, dependency('libfabric'),
             dependency('nlohmann_json', include_type: 'system')]

perf_lib = static_library('skua_perf',
  files('cores.cc', 'fabric_domain.cc', 'fabric_transport.cc', 'generator.cc', 'measure.cc',
        'member.cc', 'memory.cc', 'monitor.cc', 'native_transport.cc', 'protocol.cc',
        'responder.cc', 'serve.cc', 'tally.cc', 'transport.cc'),
  dependencies: perf_deps, override_options: one_unit)

# None of this is on the data path, and optimising it would be much of the build.
perf_text_lib = static_library('skua_perf_text',
  files('chart.cc', 'options.cc', 'page.cc', 'plan.cc', 'report.cc', 'result_file.cc',
        'summary.cc'),
  dependencies: perf_deps, override_options: ['optimization=0'])

perf_dep = declare_dependency(link_with: [perf_lib, perf_text_lib], dependencies: perf_deps)
