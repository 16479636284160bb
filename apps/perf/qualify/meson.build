qualify_deps = [perf_dep, info_dep]

# Only the listener's loop is inside a measured round trip.
qualify_listener_lib = static_library('skua_perf_listener', files('echoer.cc', 'listener.cc'),
  dependencies: qualify_deps, override_options: one_unit)
qualify_lib = static_library('skua_perf_qualify',
  files('client.cc', 'command.cc', 'course.cc', 'diagnosis.cc', 'frames.cc', 'measurements.cc',
        'operations.cc', 'prober.cc', 'record.cc', 'recorder.cc', 'side.cc', 'sleep.cc',
        'survey.cc', 'workers.cc'),
  dependencies: qualify_deps, override_options: one_unit + ['optimization=0'])

qualify_dep = declare_dependency(link_with: [qualify_lib, qualify_listener_lib],
  dependencies: qualify_deps)
