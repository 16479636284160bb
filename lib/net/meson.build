net_lib = static_library('skua_net',
  files('frame.cc', 'icmp.cc', 'interface.cc', 'neighbour_frames.cc', 'neighbour_table.cc',
        'udp6_frame.cc', 'udp_frame.cc'),
  dependencies: link_dep, pic: true, override_options: one_unit)
net_dep = declare_dependency(link_with: net_lib, dependencies: link_dep)
