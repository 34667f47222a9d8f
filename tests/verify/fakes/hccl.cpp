// libhccl.so of a fake NPU. A communicator is a directory, and its name is that directory's, after the rank.
#include <unistd.h>

#include <cstring>

#include "device.h"

extern "C" {
int HcclGetRootInfo(char *rootInfo)
{
    memset(rootInfo, 0, 4108);
    return mkdtemp(strcpy(rootInfo, "communicator-XXXXXX")) ? 0 : 8;
}

// As in HCCL, it returns when every rank has called it.
int HcclCommInitRootInfo(uint32_t rankCount, const char *rootInfo, uint32_t rank, std::string **communicator)
{
    const std::string prefix = std::string(rootInfo) + "/joined";
    std::ofstream(prefix + std::to_string(rank)).close();
    for (uint32_t peer = 0; peer < rankCount; ++peer) {
        while (access((prefix + std::to_string(peer)).c_str(), F_OK) != 0) {
            usleep(1000);
        }
    }
    *communicator = new std::string(std::to_string(rank) + rootInfo);
    return 0;
}

int HcclGetCommName(const std::string *communicator, char *name)
{
    strcpy(name, communicator->c_str());
    return 0;
}

int HcclCommDestroy(std::string *communicator)
{
    delete communicator;
    return 0;
}
}
