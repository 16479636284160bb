// Offers the release's provider under the name "release", so that libfabric loads it beside
// today's.

#include <dlfcn.h>
#include <rdma/providers/fi_prov.h>

#include <cstdlib>
#include <string>

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  const char* const build = getenv("SKUA_RELEASE_BUILD");
  if (build == nullptr) return nullptr;
  void* const module = dlopen((std::string(build) + "/lib/fabric/libskua-fi.so").c_str(), RTLD_NOW);
  if (module == nullptr) return nullptr;
  // Its settings are defined by now, so they are still called FI_SKUA_*.
  fi_provider* const provider =
      reinterpret_cast<fi_provider* (*)()>(dlsym(module, "fi_prov_ini"))();
  provider->name = "release";
  return provider;
}
