base_inc = [include_directories('..'), public_inc]
base_lib = static_library('skua_base',
  files('counters.cc', 'size_class_pool.cc', 'timer_wheel.cc'),
  include_directories: base_inc, dependencies: absl_dep, pic: true, override_options: one_unit)
base_dep = declare_dependency(
  link_with: base_lib, include_directories: base_inc, dependencies: absl_dep)
