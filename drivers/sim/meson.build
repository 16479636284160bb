sim_lib = static_library('skua_sim',
  files('fat_tree.cc', 'machine.cc', 'network.cc', 'packet_store.cc', 'sim_link.cc'),
  include_directories: drivers_inc, dependencies: link_dep, pic: true, build_by_default: false)
sim_dep = declare_dependency(
  link_with: sim_lib, include_directories: drivers_inc, dependencies: link_dep)
