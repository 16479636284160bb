public_inc = include_directories('.')

# The DPDK driver installs its own header, if it is built.
install_subdir('skua', exclude_files: 'dpdk.h', install_dir: get_option('includedir'))
dpdk_header = files('skua/dpdk.h')
