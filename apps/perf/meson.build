perf_deps = [skua_dep, apps_common_dep, threads_dep, dependency('libfabric'),
             dependency('nlohmann_json', include_type: 'system')]

perf_lib = static_library('skua_perf',
  files('cores.cc', 'fabric_domain.cc', 'fabric_transport.cc', 'generator.cc', 'measure.cc',
        'member.cc', 'memory.cc', 'monitor.cc', 'native_transport.cc', 'protocol.cc',
        'responder.cc', 'serve.cc', 'tally.cc', 'timeline.cc', 'transport.cc'),
  dependencies: perf_deps, override_options: one_unit)

perf_packets_lib = static_library('skua_perf_packets',
  files('packets/checker.cc', 'packets/reflector.cc', 'packets/stream.cc', 'packets/tester.cc'),
  dependencies: perf_deps, override_options: one_unit)

# None of this is on the data path, and optimising it would be much of the build.
perf_text_lib = static_library('skua_perf_text',
  files('ethtool.cc', 'locate.cc', 'names.cc', 'options.cc', 'plan.cc', 'result_file.cc', 'result_json.cc',
        'shared_options.cc', 'summary.cc', 'thresholds.cc'),
  files('packets/aim.cc', 'packets/commands.cc', 'packets/control.cc', 'packets/control_channel.cc',
        'packets/departures.cc', 'packets/options.cc', 'packets/plan.cc', 'packets/ports.cc',
        'packets/result_file.cc', 'packets/rfc2544.cc', 'packets/summary.cc', 'packets/trial.cc',
        'packets/values.cc'),
  dependencies: perf_deps, override_options: ['optimization=0'])
perf_report_lib = static_library('skua_perf_report',
  files('report/chart.cc', 'report/command.cc', 'report/comparison.cc', 'report/csv.cc',
        'report/json_file.cc', 'report/page.cc', 'report/plots.cc', 'report/saved_run.cc',
        'report/table.cc'),
  dependencies: perf_deps, override_options: ['optimization=0'])

perf_dep = declare_dependency(
  link_with: [perf_lib, perf_packets_lib, perf_text_lib, perf_report_lib], dependencies: perf_deps)
