crypto_sources = files('hash.cc', 'keyring.cc', 'noise.cc', 'openssl_gcm.cc', 'suite.cc', 'x25519.cc')
crypto_deps = [base_dep, dependency('libcrypto', version: '>= 3.0', include_type: 'system')]
if host_machine.cpu_family() == 'x86_64'
  crypto_sources += files('ipsec_gcm.cc')
  crypto_deps += cxx.find_library('IPSec_MB', has_headers: 'intel-ipsec-mb.h')
endif
crypto_lib = static_library('skua_crypto', crypto_sources,
  dependencies: crypto_deps, pic: true, override_options: one_unit)
crypto_dep = declare_dependency(link_with: crypto_lib, dependencies: crypto_deps)
