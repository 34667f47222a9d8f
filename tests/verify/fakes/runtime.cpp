// libascendcl.so of a fake NPU. It enforces the documented call order, and simulates the device clock.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>

#include "device.h"

namespace {
bool isInitialized, hasDevice;
std::string lastError, returnedString;
std::vector<std::function<int()>> stream;
double clockMicroseconds;

// A device address cannot be read by the host.
char *ToggleAddressTag(const void *address)
{
    return reinterpret_cast<char *>(reinterpret_cast<uintptr_t>(address) ^ (uintptr_t{1} << 55));
}
} // namespace

bool isDeterministic;

int SetError(int status, const char *text)
{
    lastError = text;
    return status;
}

int EnqueueKernel(aclOpExecutor *executor)
{
    stream.push_back([task = *executor] {
        clockMicroseconds += task.microseconds;
        return task.kernel();
    });
    delete executor;
    return 0;
}

extern "C" {
int aclInit(const char *)
{
    const bool wasInitialized = isInitialized;
    isInitialized = true;
    return wasInitialized ? 100002 : 0;
}

int aclrtGetDeviceCount(uint32_t *count)
{
    *count = std::stoi(ReadSetting("devices", "2"));
    return isInitialized ? 0 : 100000;
}

// A process that finds its device taken by another one fails.
int aclrtSetDevice(int32_t id)
{
    const std::string log = std::string(getenv("ASCEND_HOME_PATH")) + "/device" + std::to_string(id);
    const int file = open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    hasDevice = isInitialized && id < std::stoi(ReadSetting("devices", "2")) && flock(file, LOCK_EX | LOCK_NB) == 0;
    return hasDevice && write(file, "+", 1) == 1 ? 0 : SetError(107001, "EE1001: no such free device");
}

const char *aclrtGetSocName()
{
    return (returnedString = ReadSetting("chip", "Ascend910B3")).c_str();
}

const char *aclGetRecentErrMsg()
{
    returnedString = lastError;
    lastError.clear();
    return returnedString.empty() ? nullptr : returnedString.c_str();
}

int aclsysGetCANNVersion(int package, char *version)
{
    strcpy(version, package == 7 ? "25.0.rc1" : package == 1 ? "7.7.0.1.238" : "another");
    return 0;
}

int aclrtCtxSetSysParamOpt(int option, int64_t value)
{
    isDeterministic = value != 0;
    return hasDevice && option == 0 ? 0 : 100000;
}

int aclrtCreateStream(void **handle)
{
    *handle = &stream;
    return hasDevice ? 0 : 107002;
}

int aclrtSynchronizeStreamWithTimeout(void *handle, int32_t milliseconds)
{
    int status = handle == &stream && milliseconds > 0 ? 0 : 100000;
    for (const auto &task : stream) {
        status = status != 0 ? status : task();
    }
    stream.clear();
    // As after a real fault, the context is lost.
    hasDevice = hasDevice && status == 0;
    return status;
}

int aclrtMalloc(void **address, size_t size, int)
{
    *address = ToggleAddressTag(aligned_alloc(512, (size + 511) / 512 * 512));
    return hasDevice && size > 0 ? 0 : 100000;
}

int aclrtFree(void *address)
{
    free(ToggleAddressTag(address));
    return 0;
}

int aclrtMemcpy(void *destination, size_t capacityBytes, const void *source, size_t count, int kind)
{
    memcpy(kind == 1 ? ToggleAddressTag(destination) : destination,
           kind == 2 ? ToggleAddressTag(source) : source, count);
    return count <= capacityBytes ? 0 : 100000;
}

int aclrtMemset(void *destination, size_t, int32_t value, size_t count)
{
    memset(ToggleAddressTag(destination), value, count);
    return 0;
}

int aclrtCreateEvent(void **event)
{
    *event = new double(0);
    return 0;
}

int aclrtRecordEvent(void *event, void *)
{
    stream.push_back([event] { return *static_cast<double *>(event) = clockMicroseconds, 0; });
    return 0;
}

int aclrtEventElapsedTime(float *milliseconds, void *start, void *end)
{
    *milliseconds = (*static_cast<double *>(end) - *static_cast<double *>(start)) / 1000;
    return 0;
}

aclTensor *aclCreateTensor(const int64_t *dims, uint64_t rank, int dtype, const int64_t *strides, int64_t offset,
                           int format, const int64_t *storage, uint64_t storageRank, void *data)
{
    int64_t size = 1;
    bool isValid = dtype == 0 && offset == 0 && format == 2 && storageRank == rank;
    for (uint64_t axis = rank; isValid && axis-- > 0; size *= dims[axis]) {
        isValid = strides[axis] == size && storage[axis] == dims[axis];
    }
    return isValid ? new aclTensor{size, reinterpret_cast<float *>(ToggleAddressTag(data))} : nullptr;
}

aclScalar *aclCreateScalar(void *value, int dtype)
{
    return dtype == 11 ? new aclScalar{*static_cast<double *>(value)} : nullptr;
}

#define DEFINE_SUCCESS_STUB(name) \
    int name() { return 0; }
DEFINE_SUCCESS_STUB(aclrtSetOpExecuteTimeOut)
DEFINE_SUCCESS_STUB(aclrtDestroyEvent)
DEFINE_SUCCESS_STUB(aclrtDestroyStream)
DEFINE_SUCCESS_STUB(aclrtResetDevice)
DEFINE_SUCCESS_STUB(aclFinalize)
DEFINE_SUCCESS_STUB(aclDestroyTensor)
DEFINE_SUCCESS_STUB(aclDestroyScalar)
}
