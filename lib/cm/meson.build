cm_lib = static_library('skua_cm',
  files('connection.cc'),
  dependencies: message_dep, pic: true, override_options: one_unit)
cm_dep = declare_dependency(link_with: cm_lib, dependencies: message_dep)
