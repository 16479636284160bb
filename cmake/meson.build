# For find_package(Skua). No path to Skua's own files is absolute, so a prefix can be moved.
cmake_folder = get_option('libdir') / 'cmake/Skua'
cmake_values = {
  'VERSION': meson.project_version(),
  'MAJOR_VERSION': meson.project_version().split('.')[0],
  'ABSEIL_VERSION': dependency('absl_statusor').version(),
  'TO_INCLUDES': run_command('realpath', '--canonicalize-missing', '--no-symlinks',
    '--relative-to', get_option('prefix') / cmake_folder,
    get_option('prefix') / get_option('includedir'), check: true).stdout().strip(),
}
foreach name : ['SkuaConfig.cmake', 'SkuaConfigVersion.cmake']
  configure_file(input: name + '.in', output: name, configuration: cmake_values,
    format: 'cmake@', install_dir: cmake_folder, install_tag: 'devel')
endforeach
