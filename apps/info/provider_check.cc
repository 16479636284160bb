// Asks libfabric for the provider, and works out why not: libfabric itself keeps that quiet.
//
// libfabric is loaded only here, since what it links to is slow to start and takes over signals.

#include <dlfcn.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "info/checks.h"

namespace skua::info {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSubject = "libfabric provider";
constexpr const char* kProviderFile = "libskua-fi.so";

bool OffersSkua(void* libfabric, uint32_t version) {
  using GetInfo = int (*)(uint32_t, const char*, const char*, uint64_t, const void*, void**);
  using FreeInfo = void (*)(void*);
  setenv("FI_PROVIDER", "skua", 1);
  void* found = nullptr;
  if (reinterpret_cast<GetInfo>(dlsym(libfabric, "fi_getinfo"))(version, nullptr, nullptr, 0,
                                                                nullptr, &found) != 0) {
    return false;
  }
  reinterpret_cast<FreeInfo>(dlsym(libfabric, "fi_freeinfo"))(found);
  return true;
}

std::string Quoted(const fs::path& path) {
  return "'" + absl::StrReplaceAll(path.string(), {{"'", "'\\''"}}) + "'";
}

// `searched` says whether libfabric was told to look in the file's folder.
Finding Explain(const fs::path& file, bool searched) {
  if (dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
    return {kSubject, Verdict::kProblem, absl::StrCat("it cannot be loaded: ", dlerror()),
            "ldd -r " + Quoted(file) + "  # shows what to install"};
  }
  if (searched) {
    return {kSubject, Verdict::kProblem,
            "it loads but offers nothing; an FI_SKUA_ setting may be wrong",
            "FI_LOG_LEVEL=warn fi_info -p skua  # says which"};
  }
  return {kSubject, Verdict::kProblem, "libfabric does not look where it is",
          "export FI_PROVIDER_PATH=" + Quoted(file.parent_path())};
}

}  // namespace

Finding CheckProvider() {
  void* libfabric = dlopen("libfabric.so.1", RTLD_NOW | RTLD_GLOBAL);
  if (libfabric == nullptr) {
    return {kSubject, Verdict::kNote, "libfabric is not installed",
            "sudo apt-get install libfabric1"};
  }
  const uint32_t version = reinterpret_cast<uint32_t (*)()>(dlsym(libfabric, "fi_version"))();
  if (OffersSkua(libfabric, version)) {
    return {kSubject, Verdict::kOk,
            absl::StrCat("libfabric ", version >> 16U, ".", version & 0xffffU, " loads it")};
  }
  std::error_code error;
  const char* setting = getenv("FI_PROVIDER_PATH");
  const std::vector<std::string> searched =
      absl::StrSplit(setting == nullptr ? "" : setting, ':', absl::SkipEmpty());
  for (const fs::path folder : searched) {
    if (fs::exists(folder / kProviderFile, error)) return Explain(folder / kProviderFile, true);
  }
  // In the build tree, and installed.
  const fs::path top = fs::read_symlink("/proc/self/exe", error).parent_path().parent_path();
  for (const fs::path& folder : {top / "lib/fabric", top / SKUA_LIBDIR / "libfabric"}) {
    if (fs::exists(folder / kProviderFile, error)) return Explain(folder / kProviderFile, false);
  }
  return {kSubject, Verdict::kProblem, absl::StrCat(kProviderFile, " is not under ", top.string()),
          "sudo apt-get install libfabric-dev  # then build Skua again"};
}

}  // namespace skua::info
