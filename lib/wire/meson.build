isal_dep = dependency('libisal', include_type: 'system')
wire_lib = static_library('skua_wire',
  files('crc32c.cc', 'packet.cc', 'notice.cc'),
  dependencies: [base_dep, isal_dep], pic: true, override_options: one_unit)
wire_dep = declare_dependency(link_with: wire_lib, dependencies: base_dep)
