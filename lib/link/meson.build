link_lib = static_library('skua_link',
  files('buffer_pool.cc', 'device_spec.cc', 'traffic_classes.cc'),
  dependencies: base_dep, pic: true, override_options: one_unit)
link_dep = declare_dependency(link_with: link_lib, dependencies: base_dep)
