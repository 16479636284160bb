info_needs = [apps_common_dep, skua_dep, dependency('nlohmann_json', include_type: 'system'),
              dependency('dl')]

# Nothing here is on a data path, and optimising it would be most of its build.
info_lib = static_library('skua_info',
  files('checks.cc', 'key_command.cc', 'machine.cc', 'machine_command.cc', 'process_command.cc',
        'provider_check.cc', 'statistics_text.cc', 'text.cc'),
  cpp_args: '-DSKUA_LIBDIR="@0@"'.format(get_option('libdir')),
  dependencies: info_needs, override_options: ['optimization=0'])
info_dep = declare_dependency(link_with: info_lib, dependencies: info_needs)

install_data('skua.lua', install_dir: get_option('datadir') / 'skua')
