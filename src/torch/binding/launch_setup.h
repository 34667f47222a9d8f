// The state that torch_npu's own operators set before tiling: the stream's core limits, and deterministic mode.
#pragma once

#include <ATen/Context.h>
#include <torch_npu/csrc/core/npu/NPUStream.h>

#include "acl.h"

// Only newer releases of torch_npu export these, so each may be null. The first three are the steps of
// `EXEC_NPU_CMD_V1_EXT` in its `op_api_common_base.h`, a header that older releases lack.
#define OMNI_OPTIONAL_IMPORT __attribute__((weak, visibility("default")))
OMNI_OPTIONAL_IMPORT aclrtStream GetAclStream();
OMNI_OPTIONAL_IMPORT void SetExecConfig();
OMNI_OPTIONAL_IMPORT void InitExecSubTheadCtx(aclrtStream stream);
namespace c10_npu {
OMNI_OPTIONAL_IMPORT bool check_enqueue_need_use(aclrtStream stream);
OMNI_OPTIONAL_IMPORT bool check_dequeue_need_use(aclrtStream stream);
}  // namespace c10_npu

namespace omni {
// Applies the settings of the current stream and of PyTorch to this thread, for as long as it lives.
class LaunchSetup {
public:
    LaunchSetup() {
        if (GetAclStream != nullptr) {
            stream_ = GetAclStream();
        } else {
            stream_ = c10_npu::getCurrentNPUStream().stream(false);
            ApplyCoreLimits(c10_npu::check_enqueue_need_use, stream_);
        }
        if (SetExecConfig != nullptr) {
            SetExecConfig();
        } else if (at::globalContext().deterministicAlgorithms()) {
            // The query fails, and leaves 0, if nothing has set the option.
            int64_t mode = 0;
            InvokeFunction<int>("aclrtCtxGetSysParamOpt", kDeterministicOption, &mode);
            restores_mode_ = mode == 0;
            if (restores_mode_) InvokeChecked("aclrtCtxSetSysParamOpt", kDeterministicOption, int64_t{1});
        }
    }

    LaunchSetup(const LaunchSetup &) = delete;

    // torch_npu caches the mode that it last set, so the context must have that mode again.
    ~LaunchSetup() {
        if (restores_mode_) InvokeFunction<int>("aclrtCtxSetSysParamOpt", kDeterministicOption, int64_t{0});
    }

    aclrtStream stream() const { return stream_; }

    // Call it on the thread that runs the task queue, before the launch.
    static void PrepareQueueThread(aclrtStream stream) {
        if (InitExecSubTheadCtx != nullptr) return InitExecSubTheadCtx(stream);
        ApplyCoreLimits(c10_npu::check_dequeue_need_use, stream);
    }

private:
    static void ApplyCoreLimits(bool (*is_needed)(aclrtStream), aclrtStream stream) {
        if (is_needed != nullptr && is_needed(stream)) InvokeChecked("aclrtUseStreamResInCurrentThread", stream);
    }

    aclrtStream stream_ = nullptr;
    bool restores_mode_ = false;
};
}  // namespace omni
