// Runs steps of four stages on a cube core and its two vector cores, which pass tiles through two workspace slots.
//
//     cube:    Start(i)             Start(i + 1)  Finish(i)
//     vector:             Start(i)                Start(i + 1)  Finish(i)
//
// Each stage waits for the one before it, and each core starts step i + 1 before it finishes step i, so both kinds of
// core stay busy. Step i uses slot i % 2, in which each stage writes its own region. The same flags also make it safe
// to reuse a region, because a stage of step i + 2 always follows the next stage of step i.
#ifndef OMNI_MIXED_PIPELINE_H
#define OMNI_MIXED_PIPELINE_H

#include "kernel_tools.h"

namespace omni {
namespace pipeline {
// The mode in which a cube core and both of its vector cores signal each other.
constexpr uint8_t FLAG_MODE = 2;
constexpr uint16_t CUBE_STARTED = 0, VECTOR_STARTED = 1, CUBE_FINISHED = 2;

template <typename Stages, typename Step>
__aicore__ inline void StartStep(Stages &stages, const Step &step, uint32_t slot)
{
    if ASCEND_IS_AIC {
        stages.StartStep(step, slot);
        AscendC::CrossCoreSetFlag<FLAG_MODE, PIPE_FIX>(CUBE_STARTED);
    } else {
        AscendC::CrossCoreWaitFlag(CUBE_STARTED);
        stages.StartStep(step, slot);
        // The flag must also cover this core's reads of the slots, even if the stage wrote nothing.
        const event_t event = static_cast<event_t>(GetTPipePtr()->FetchEventID(AscendC::HardEvent::MTE2_MTE3));
        AscendC::SetFlag<AscendC::HardEvent::MTE2_MTE3>(event);
        AscendC::WaitFlag<AscendC::HardEvent::MTE2_MTE3>(event);
        AscendC::CrossCoreSetFlag<FLAG_MODE, PIPE_MTE3>(VECTOR_STARTED);
    }
}

template <typename Stages, typename Step>
__aicore__ inline void FinishStep(Stages &stages, const Step &step, uint32_t slot)
{
    if ASCEND_IS_AIC {
        AscendC::CrossCoreWaitFlag(VECTOR_STARTED);
        stages.FinishStep(step, slot);
        AscendC::CrossCoreSetFlag<FLAG_MODE, PIPE_FIX>(CUBE_FINISHED);
    } else {
        AscendC::CrossCoreWaitFlag(CUBE_FINISHED);
        stages.FinishStep(step, slot);
    }
}
} // namespace pipeline

// All three cores must call this, with schedules that give the same steps.
template <typename Schedule, typename Stages>
__aicore__ inline void RunPipeline(Schedule &schedule, Stages &stages)
{
    typename Schedule::Step steps[2];
    bool hasPreviousStep = false;
    for (uint32_t slot = 0;; slot ^= 1) {
        const bool hasStep = schedule.GetNextStep(steps[slot]);
        if (hasStep) {
            pipeline::StartStep(stages, steps[slot], slot);
        }
        if (hasPreviousStep) {
            pipeline::FinishStep(stages, steps[slot ^ 1], slot ^ 1);
        }
        if (!hasStep) {
            return;
        }
        hasPreviousStep = true;
    }
}
} // namespace omni

#endif
