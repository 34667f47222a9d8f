// Resolves the symbols of CANN's libraries, or the emulator's, at run time: building a wheel needs neither.
#pragma once

#include <c10/util/Exception.h>
#include <dlfcn.h>

#include <string>
#include <vector>

namespace omni {
// `ACL_OPT_DETERMINISTIC`.
constexpr int kDeterministicOption = 0;

// The directories inside the wheel.
struct WheelDirectories {
    std::string vendor, emulator;
};

inline WheelDirectories directories;

inline void *OpenLibrary(const std::string &path, int flags = RTLD_LOCAL) {
    void *library = dlopen(path.c_str(), RTLD_LAZY | flags);
    TORCH_CHECK(library != nullptr, "Cannot load ", path, ": ", dlerror());
    return library;
}

// Searches the wheel's aclnn library before any installed one. Its dependencies export AscendCL's functions.
inline void *FindSymbol(const std::string &name) {
    static void *const library = OpenLibrary(directories.vendor + "/op_api/lib/libcust_opapi.so");
    void *symbol = dlsym(library, name.c_str());
    if (symbol == nullptr) symbol = dlsym(RTLD_DEFAULT, name.c_str());
    TORCH_CHECK(symbol != nullptr, "Neither the operators' library nor CANN has ", name);
    return symbol;
}

template <typename Result, typename... Arguments>
Result InvokeFunction(const std::string &name, Arguments... arguments) {
    return reinterpret_cast<Result (*)(Arguments...)>(FindSymbol(name))(arguments...);
}

inline void CheckStatus(const std::string &function, int status) {
    if (status == 0) return;
    const char *message = InvokeFunction<const char *>("aclGetRecentErrMsg");
    TORCH_CHECK(false, function, " failed with error ", status, ": ",
                message ? message : "aclGetRecentErrMsg returned null");
}

template <typename... Arguments>
void InvokeChecked(const std::string &name, Arguments... arguments) {
    CheckStatus(name, InvokeFunction<int>(name, arguments...));
}

// The objects that describe a call's arguments. They must outlive its launch, which may be on another thread.
class AclObjectPool {
public:
    AclObjectPool() = default;
    AclObjectPool(const AclObjectPool &) = delete;
    ~AclObjectPool() {
        for (const auto &[destroy, object] : owned_objects_) destroy(object);
    }

    // Calls `aclCreate<kind>`.
    template <typename... Arguments>
    void *CreateObject(const std::string &kind, Arguments... arguments) {
        const auto destroy = reinterpret_cast<int (*)(void *)>(FindSymbol("aclDestroy" + kind));
        void *object = InvokeFunction<void *>("aclCreate" + kind, arguments...);
        TORCH_CHECK(object != nullptr, "aclCreate", kind, " failed");
        owned_objects_.emplace_back(destroy, object);
        return object;
    }

    // Creates a tensor list that takes ownership of the last `count` objects.
    void *CreateTensorList(size_t count) {
        std::vector<void *> tensors;
        for (auto item = owned_objects_.end() - count; item != owned_objects_.end(); ++item)
            tensors.push_back(item->second);
        owned_objects_.resize(owned_objects_.size() - count);
        return CreateObject("TensorList", tensors.data(), uint64_t{count});
    }

private:
    std::vector<std::pair<int (*)(void *), void *>> owned_objects_;
};
}  // namespace omni
