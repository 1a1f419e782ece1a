#include "compile/nvrtc.h"

#include <dlfcn.h>

#include <cstdlib>
#include <list>
#include <mutex>
#include <utility>

#include "compile/disk_cache.h"
#include "support/errors.h"
#include "support/system.h"

namespace cuda_double {
namespace {

auto& compilations_mutex = *new std::mutex;
auto& compilations = *new std::list<Compilation>;  // Newest first.

void* open_real_library(const char* name) {
  std::string path = build_directory() + "/nvrtc/nvidia/cu13/lib/" + name;
  void* library = dlopen(path.c_str(), RTLD_LAZY);
  if (!library) {
    report(format("cannot load the real NVRTC: %s", dlerror()));
    std::abort();
  }
  return library;
}

// Always given: NVRTC's own cache calls private tables of the driver, which the double lacks.
constexpr const char* kNoCache = "--no-cache";

void* open_real_nvrtc() {
  // NVRTC opens its builtins by bare name, which succeeds if they are already loaded.
  open_real_library("libnvrtc-builtins.so.13.0");
  return open_real_library("libnvrtc.so.13");
}

std::string key_of(const Source& source) {
  CacheKey key;
  key.add(source.name);
  key.add(source.text);
  key.add(std::to_string(source.headers.size()));
  for (const Header& header : source.headers) {
    key.add(header.name);
    key.add(header.text);
  }
  for (const std::string& option : source.options) {
    if (option != kNoCache) key.add(option);
  }
  return key.hex();
}

// `getter` is a function such as nvrtcGetPTX, which has a twin that gives the size.
std::string fetch(void* program, const std::string& getter) {
  size_t size = 0;
  if (call_real_nvrtc((getter + "Size").c_str(), program, &size) != 0 || size == 0) return "";
  std::string bytes(size, '\0');
  call_real_nvrtc(getter.c_str(), program, bytes.data());
  return bytes;
}

std::string fetch_text(void* program, const std::string& getter) {
  return fetch(program, getter).c_str();  // Without the terminator.
}

void run_real_nvrtc(Compilation& result) {
  const Source& source = result.source;
  std::vector<const char*> header_texts, header_names, options;
  for (const Header& header : source.headers) {
    header_texts.push_back(header.text.c_str());
    header_names.push_back(header.name.c_str());
  }
  for (const std::string& option : source.options) options.push_back(option.c_str());
  options.push_back(kNoCache);

  void* program = nullptr;
  result.status = call_real_nvrtc("nvrtcCreateProgram", &program, source.text.c_str(),
                                  source.name.c_str(), static_cast<int>(header_texts.size()),
                                  header_texts.data(), header_names.data());
  if (result.status != 0) return;
  result.status = call_real_nvrtc("nvrtcCompileProgram", program, static_cast<int>(options.size()),
                                  options.data());
  result.log = fetch_text(program, "nvrtcGetProgramLog");
  if (result.status == 0) {
    result.ptx = fetch_text(program, "nvrtcGetPTX");
    result.cubin = fetch(program, "nvrtcGetCUBIN");
  }
  call_real_nvrtc("nvrtcDestroyProgram", &program);
}

// An image comes with no length, so this must not read past the first difference, as memcmp may.
bool begins_with(const void* data, const char* bytes, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    if (static_cast<const char*>(data)[index] != bytes[index]) return false;
  }
  return count > 0;
}

}  // namespace

void* real_nvrtc_symbol(const char* name) {
  static void* const library = open_real_nvrtc();
  return dlsym(library, name);
}

const Compilation& compile(const Source& source) {
  struct Failed {};  // A failure may pass, as when memory runs out, so it is not cached.
  Compilation result;
  result.source = source;
  result.key = key_of(source);
  try {
    std::string entry = cached_directory(result.key + "-nvrtc", [&](const std::string& directory) {
      run_real_nvrtc(result);
      if (result.status != 0) throw Failed{};
      write_file(directory + "/log", result.log);
      write_file(directory + "/ptx", result.ptx);
      write_file(directory + "/cubin", result.cubin);
    });
    result.log = read_file(entry + "/log");
    result.ptx = read_file(entry + "/ptx");
    result.cubin = read_file(entry + "/cubin");
  } catch (const Failed&) {
    // The status and the log tell the caller why.
  }
  std::lock_guard lock(compilations_mutex);
  return compilations.emplace_front(std::move(result));
}

Image identify_image(const void* data) {
  std::lock_guard lock(compilations_mutex);
  for (const Compilation& each : compilations) {
    if (!data || each.status != 0) continue;
    if (begins_with(data, each.cubin.data(), each.cubin.size())) return {&each, false};
    if (begins_with(data, each.ptx.c_str(), each.ptx.size() + 1)) return {&each, true};
  }
  return {nullptr, false};
}

}  // namespace cuda_double
