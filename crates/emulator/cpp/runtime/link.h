// The interface that `libascendcl.so` exports to `libnnopbase.so`.
// `crates/emulator/src/server/protocol.rs` defines the requests.
#pragma once

#include <string>

#include "include/aclnn/acl_meta.h"

#pragma GCC visibility push(default)
namespace omni {
struct Reply {
    int32_t status = 0;
    uint64_t workspace_size = 0;
    // JSON, or the message of an error.
    std::string text;
};

// Stores `message` for `aclGetRecentErrMsg`, and returns `status`.
int Fail(int status, const std::string &message);

// `address` as JSON: its offset and allocation bounds in device memory, or null.
std::string SerializeAddress(const void *address);

// Runs host code in the device process. On a crash or timeout, returns `status` and names `task_description`.
Reply SendRequest(const std::string &task, const std::string &task_description, int status);

// Starts a kernel, whose result is reported through `stream`.
int SubmitKernel(const std::string &task, const std::string &task_description, aclrtStream stream);
}  // namespace omni
#pragma GCC visibility pop
