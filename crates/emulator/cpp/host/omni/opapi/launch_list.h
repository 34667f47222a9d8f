// The steps that hand-written code has added to an executor, and the objects and memory that they use.
#pragma once

#include "opdev.h"

namespace omni {
// Ends the running hand-written function with `status`, whose message is already set.
void AbortCall(int status);

// A tensor as it was when a step was added.
struct BoundTensor {
    aclTensor view;
    // The address can change until the launch, by `SetStorageAddr` or `aclSetTensorAddr`.
    std::function<void *()> get_address;
};

class LaunchList : public ExecutorExtension {
public:
    using Step = std::function<int(void *workspace, uint64_t workspace_size, aclrtStream stream)>;

    static LaunchList &GetOrCreate(aclOpExecutor *executor);
    explicit LaunchList(aclOpExecutor *executor) : executor_(executor) {}

    void AddStep(Step step) { steps_.push_back(std::move(step)); }
    int Run(void *workspace, uint64_t workspace_size, aclrtStream stream) override;

    template <class T> T *TakeOwnership(T *object) { return objects_.push_back(std::shared_ptr<T>(object)), object; }

    // Gives device memory to an intermediate or host tensor that has none.
    BoundTensor *BindTensor(const aclTensor *tensor);

private:
    void *AllocateDeviceMemory(int64_t size_bytes);

    aclOpExecutor *executor_;
    std::vector<Step> steps_;
    std::vector<std::shared_ptr<void>> objects_;
};
}  // namespace omni
