inspect_lib = static_library('skua_inspect',
  files('capture_link.cc', 'object_records.cc', 'publisher.cc', 'readings.cc', 'remote_worker.cc', 'stats_query.cc'),
  dependencies: [message_dep, os_dep], pic: true, override_options: one_unit)
inspect_dep = declare_dependency(link_with: inspect_lib, dependencies: [message_dep, os_dep])

# Only libskua writes capture files.
capture_sources = files('capture.cc', 'pcapng.cc')
