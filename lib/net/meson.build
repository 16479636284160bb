net_lib = static_library('skua_net',
  files('arp_table.cc', 'control_frames.cc', 'interface.cc', 'udp_frame.cc'),
  dependencies: link_dep, pic: true, override_options: one_unit)
net_dep = declare_dependency(link_with: net_lib, dependencies: link_dep)
