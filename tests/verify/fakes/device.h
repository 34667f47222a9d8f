// What the parts of the fake CANN share. Its "device" is host memory, and it computes in float alone.
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

struct aclTensor {
    int64_t size;
    float *data;
};
struct aclScalar {
    double value;
};
struct aclOpExecutor {
    std::function<int()> kernel;
    double microseconds;
};

// Reads the value that the test wrote to `<root>/settings/<name>`.
inline std::string ReadSetting(const std::string &name, const char *fallback = "")
{
    std::string value = fallback;
    std::ifstream(std::string(getenv("ASCEND_HOME_PATH")) + "/settings/" + name) >> value;
    return value;
}

extern bool isDeterministic;

int SetError(int status, const char *text);
// Queues the executor's kernel, which runs when the stream is waited for.
int EnqueueKernel(aclOpExecutor *executor);

#define DEFINE_LAUNCH_FUNCTION(name) \
    extern "C" int name(void *, uint64_t, aclOpExecutor *executor, void *) { return EnqueueKernel(executor); }
