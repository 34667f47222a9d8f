// HCCL on the device: the communicator's context, and the `Hccl` class's collectives.
#pragma once

#include "../kernel_tiling/kernel_tiling.h"
#include "system.h"

namespace AscendC {

enum HcclDataType {
    HCCL_DATA_TYPE_INT8, HCCL_DATA_TYPE_INT16, HCCL_DATA_TYPE_INT32, HCCL_DATA_TYPE_FP16, HCCL_DATA_TYPE_FP32,
    HCCL_DATA_TYPE_INT64, HCCL_DATA_TYPE_UINT64, HCCL_DATA_TYPE_UINT8, HCCL_DATA_TYPE_UINT16, HCCL_DATA_TYPE_UINT32,
    HCCL_DATA_TYPE_FP64, HCCL_DATA_TYPE_BFP16, HCCL_DATA_TYPE_INT128, HCCL_DATA_TYPE_HIF8 = 14, HCCL_DATA_TYPE_FP8E4M3,
    HCCL_DATA_TYPE_FP8E5M2, HCCL_DATA_TYPE_FP8E8M0, HCCL_DATA_TYPE_MXFP8, HCCL_DATA_TYPE_RESERVED = 255
};
enum HcclReduceOp { HCCL_REDUCE_SUM, HCCL_REDUCE_PROD, HCCL_REDUCE_MAX, HCCL_REDUCE_MIN, HCCL_REDUCE_RESERVED };
enum class HcclCMDType {
    HCCL_CMD_INVALID, HCCL_CMD_BROADCAST, HCCL_CMD_ALLREDUCE, HCCL_CMD_REDUCE, HCCL_CMD_SEND, HCCL_CMD_RECEIVE,
    HCCL_CMD_ALLGATHER, HCCL_CMD_REDUCE_SCATTER, HCCL_CMD_ALLTOALLV, HCCL_CMD_ALLTOALLVC, HCCL_CMD_ALLTOALL,
    HCCL_CMD_GATHER, HCCL_CMD_SCATTER, HCCL_CMD_BATCH_SEND_RECV, HCCL_CMD_BATCH_PUT, HCCL_CMD_BATCH_GET,
    HCCL_CMD_ALLGATHER_V, HCCL_CMD_REDUCE_SCATTER_V, HCCL_CMD_BATCH_WRITE, HCCL_CMD_HALF_ALLTOALLV = 20, HCCL_CMD_ALL
};
enum class MC2_BUFFER_LOCATION {
    MC2_BUFFER_TYPE_DEFAULT, MC2_BUFFER_TYPE_OUTPUT, MC2_BUFFER_TYPE_WINDOW_IN, MC2_BUFFER_TYPE_WINDOW_OUT,
    MC2_BUFFER_TYPE_WORKSPACE, MC2_BUFFER_TYPE_INPUT, MC2_BUFFER_TYPE_COMMOUT, MC2_BUFFER_TYPE_END
};

using HcclHandle = int8_t;
constexpr HcclHandle INVALID_HANDLE_ID = -1;
constexpr int32_t HCCL_SUCCESS = 0, HCCL_FAILED = -1, HCCL_MAX_HANDLE_ID = 63;
constexpr uint32_t HCCL_GROUP_ID_0 = 0, HCCL_MAX_RANK_NUM = 32, HCCL_MAX_RANK_NUM_V310 = 64;

enum HcclServerType { HCCL_SERVER_TYPE_AICPU, HCCL_SERVER_TYPE_CCU = 5, HCCL_SERVER_TYPE_END };
enum class CoreType : uint8_t { DEFAULT, ON_AIV, ON_AIC };
enum class ScopeType : uint8_t { ALL, QUEUE, BLOCK, INVALID_TYPE };

// The core that sends the commits.
struct HcclServerConfig {
    CoreType type;
    int64_t blockId;
};
inline constexpr HcclServerConfig DEFAULT_CFG{CoreType::DEFAULT, 0};

// Used only between servers, where `multiFlag` is set.
struct MemDetails {
    uint64_t size, addr;
    uint32_t key;
};
struct IbVerbsData {
    MemDetails remoteInput, remoteOutput, localInput, localOutput;
    uint8_t res[24];
};

// The context, except on ascend910_93. There only the fields up to `winSize` apply.
struct HcclCombineOpParam {
    static constexpr uint32_t CAPACITY = __CCE_AICORE__ == 310 ? HCCL_MAX_RANK_NUM_V310 : HCCL_MAX_RANK_NUM;

    uint64_t workSpace, workSpaceSize;
    uint32_t rankId, rankNum;
    uint64_t winSize, windowsIn[CAPACITY], windowsOut[CAPACITY];
    uint8_t res[8840 - 16 * CAPACITY];
    uint8_t multiFlag;
    IbVerbsData* data;
};

// The start of the context of ascend910_93.
namespace HcclContextDef {
struct HcclRankRelationResV2 {
    uint32_t remoteUsrRankId, remoteWorldRank;
    uint64_t windowsIn, windowsOut, windowsExp;
};
struct RemoteResPtr {
    HcclRankRelationResV2 *nextHostPtr, *nextDevicePtr;
};
struct HcclOpResParam {
    uint64_t workSpace, workSpaceSize;
    uint32_t rankId, rankNum;
    uint64_t winSize, localWindowsIn, localWindowsOut;
    char hcomId[128];
    uint64_t winExpSize, localWindowsExp;
    uint32_t rWinStart;
};
}  // namespace HcclContextDef

inline HcclContextDef::HcclRankRelationResV2* GetRemoteRankAddrs(HcclContextDef::HcclOpResParam* context, uint32_t rank) {
    uint8_t* table = reinterpret_cast<uint8_t*>(context) + context->rWinStart;
    return reinterpret_cast<HcclContextDef::RemoteResPtr*>(table)[rank].nextDevicePtr;
}

template <uint32_t Index>
inline uint8_t* GetHcclContext(OMNI_SITE) {
    return Index > 1 ? nullptr : reinterpret_cast<uint8_t*>(_omni::IssueControl(_omni::Opcode::GetHcclContext, site));
}

}  // namespace AscendC

namespace _omni {

// A prepared collective. Each repetition moves every segment on by its size.
struct Collective {
    struct Segments {
        uint64_t sendAddress, sendBytes, receiveAddress, receiveBytes;
    };

    Opcode opcode;
    const char* file;
    int64_t line;
    uint64_t sequenceNumber;
    int dataType, reduceOperation, repeatCount, commitCount, waitCount;
    Segments peers[AscendC::HCCL_MAX_RANK_NUM];
};

// The part of `Hccl` that does not depend on its template arguments.
class HcclClient {
public:
    using Handle = AscendC::HcclHandle;
    using DataType = AscendC::HcclDataType;
    using ReduceOperation = AscendC::HcclReduceOp;

    template <bool Commits = false>
    Handle AllReduce(GM_ADDR send, GM_ADDR receive, uint64_t count, DataType type, ReduceOperation operation,
                     uint8_t repeatCount = 1, OMNI_SITE) {
        return Prepare({Opcode::HcclAllReduce, type, operation, repeatCount, Commits, site}, send, 0, receive, 0, count);
    }
    template <bool Commits = false>
    Handle AllGather(GM_ADDR send, GM_ADDR receive, uint64_t count, DataType type, uint64_t stride,
                     uint8_t repeatCount = 1, OMNI_SITE) {
        return Prepare({Opcode::HcclAllGather, type, NO_REDUCTION, repeatCount, Commits, site}, send, 0, receive,
                       stride ? stride : count, count);
    }
    template <bool Commits = false>
    Handle ReduceScatter(GM_ADDR send, GM_ADDR receive, uint64_t count, DataType type, ReduceOperation operation,
                         uint64_t stride, uint8_t repeatCount = 1, OMNI_SITE) {
        return Prepare({Opcode::HcclReduceScatter, type, operation, repeatCount, Commits, site}, send,
                       stride ? stride : count, receive, 0, count);
    }
    template <bool Commits = false>
    Handle AlltoAll(GM_ADDR send, GM_ADDR receive, uint64_t count, DataType type, uint64_t stride = 0,
                    uint8_t repeatCount = 1, OMNI_SITE) {
        return Prepare({Opcode::HcclAlltoAll, type, NO_REDUCTION, repeatCount, Commits, site}, send,
                       stride ? stride : count, receive, stride ? stride : count, count);
    }
    template <bool Commits = false>
    Handle AlltoAllV(GM_ADDR send, void* sendCounts, void* sendOffsets, DataType sendType, GM_ADDR receive,
                     void* receiveCounts, void* receiveOffsets, DataType receiveType, uint8_t repeatCount = 1,
                     OMNI_SITE) {
        Request request{Opcode::HcclAlltoAllV, sendType, NO_REDUCTION, repeatCount, Commits, site};
        Collective& collective = Allocate(request);
        for (uint32_t peer = 0; peer < GetRankDim(site); peer++) {
            auto toBytes = [&](void* counts, DataType type) {
                return static_cast<uint64_t*>(counts)[peer] * GetElementBytes(type, site);
            };
            collective.peers[peer] = {uint64_t(send) + toBytes(sendOffsets, sendType), toBytes(sendCounts, sendType),
                                      uint64_t(receive) + toBytes(receiveOffsets, receiveType),
                                      toBytes(receiveCounts, receiveType)};
        }
        return Finish(request);
    }

    void Commit(Handle handle, OMNI_SITE) {
        Collective& collective = Find(handle, site);
        Require(collective.commitCount < collective.repeatCount, "no more `Commit` calls than `repeat`", site);
        uint64_t repetition = collective.commitCount++;
        if (!isSender) return;
        Collective::Segments peers[AscendC::HCCL_MAX_RANK_NUM];
        for (uint32_t peer = 0; peer < GetRankDim(site); peer++) {
            peers[peer] = collective.peers[peer];
            peers[peer].sendAddress += repetition * peers[peer].sendBytes;
            peers[peer].receiveAddress += repetition * peers[peer].receiveBytes;
        }
        IssueControl(collective.opcode, Site::Current(collective.file, collective.line),
                     HcclCommitParameters{{collective.sequenceNumber, repetition}, peers, collective.dataType,
                                          collective.reduceOperation, collective.reduceOperation != NO_REDUCTION});
    }
    int32_t Wait(Handle handle, OMNI_SITE) {
        Collective& collective = Find(handle, site);
        Require(collective.waitCount < collective.commitCount, "a `Commit` before each `Wait`", site);
        IssueControl(Opcode::HcclWait, site, HcclTaskParameters{collective.sequenceNumber, collective.waitCount++});
        return AscendC::HCCL_SUCCESS;
    }
    // The number of finished repetitions.
    int32_t Query(Handle handle, OMNI_SITE) {
        const Collective& collective = Find(handle, site);
        int count = 0;
        while (count < collective.repeatCount &&
               IssueControl(Opcode::HcclQuery, site, HcclTaskParameters{collective.sequenceNumber, count})) {
            count++;
        }
        return count;
    }
    template <bool Synchronizes = true>
    void Finalize(OMNI_SITE) {
        for (Handle handle = 0; isSender && handle < handleCount; handle++) {
            while (collectives[handle].waitCount < collectives[handle].commitCount) Wait(handle, site);
        }
        context = nullptr;
    }

    // The algorithm that the tiling data names changes no result.
    int32_t SetCcTiling(const void*) { return AscendC::HCCL_SUCCESS; }
    int32_t SetCcTilingV2(uint64_t) { return AscendC::HCCL_SUCCESS; }

    uint32_t GetRankId(OMNI_SITE) const { return GetContext(site).rankId; }
    uint32_t GetRankDim(OMNI_SITE) const { return GetContext(site).rankNum; }
    GM_ADDR GetWindowsInAddr(uint32_t rank, OMNI_SITE) const { return GetWindow(rank, 0, site); }
    GM_ADDR GetWindowsOutAddr(uint32_t rank, OMNI_SITE) const { return GetWindow(rank, 1, site); }

#define OMNI_UNSUPPORTED(Name, ...)                                  \
    template <__VA_ARGS__ = {}, class... Arguments>                  \
    int32_t Name(Arguments...) {                                     \
        RejectFeature("`Hccl::" #Name "`", Site::Current(nullptr));  \
        return AscendC::HCCL_FAILED;                                 \
    }
    OMNI_UNSUPPORTED(BatchWrite, bool) OMNI_UNSUPPORTED(AlltoAllvWrite, bool) OMNI_UNSUPPORTED(Iterate, bool)
    OMNI_UNSUPPORTED(InterHcclGroupSync, bool) OMNI_UNSUPPORTED(GetQueueNum, bool)
    OMNI_UNSUPPORTED(QueueBarrier, AscendC::ScopeType)
#undef OMNI_UNSUPPORTED

protected:
    void Start(GM_ADDR address, const AscendC::HcclServerConfig& config) {
        context = reinterpret_cast<AscendC::HcclCombineOpParam*>(address);
        AscendC::CoreType ownType = g_coreType == AscendC::AIC ? AscendC::CoreType::ON_AIC : AscendC::CoreType::ON_AIV;
        isSender = AscendC::GetBlockIdx() == config.blockId &&
                   (config.type == AscendC::CoreType::DEFAULT || config.type == ownType);
        handleCount = 0;
    }

private:
    static constexpr int NO_REDUCTION = -1;

    struct Request {
        Opcode opcode;
        DataType dataType;
        int reduceOperation, repeatCount;
        bool commits;
        Site site;
    };

    static void Require(bool condition, const char* text, Site site) {
        if (!condition) IssueControl(Opcode::Assert, site, TextParameters{text});
    }
    static uint64_t GetElementBytes(DataType type, Site site) {
        constexpr uint8_t SIZES[] = {1, 2, 4, 2, 4, 8, 8, 1, 2, 4, 8, 2, 0, 0, 1, 1, 1, 1, 1};
        Require(static_cast<size_t>(type) < sizeof(SIZES) && SIZES[type], "a supported `HcclDataType`", site);
        return SIZES[type];
    }
    const AscendC::HcclCombineOpParam& GetContext(Site site) const {
        Require(context, "`InitV2` with a context before any other call of `Hccl`", site);
        return *context;
    }
    GM_ADDR GetWindow(uint32_t rank, int index, Site site) const {
        return reinterpret_cast<GM_ADDR>(IssueControl(Opcode::HcclGetWindow, site, HcclWindowParameters{rank, index}));
    }
    Collective& Find(Handle handle, Site site) {
        Require(handle >= 0 && handle < handleCount, "a handle that this core has prepared", site);
        return collectives[handle];
    }
    Collective& Allocate(const Request& request) {
        Site site = request.site;
        Require(handleCount < AscendC::HCCL_MAX_HANDLE_ID, "at most 63 collectives for one `InitV2`", site);
        Require(request.repeatCount > 0, "`repeat` of at least 1", site);
        return collectives[handleCount] = {request.opcode, site.file, site.line, IssueControl(Opcode::HcclPrepare, site),
                                           request.dataType, request.reduceOperation, request.repeatCount, 0, 0, {}};
    }
    Handle Finish(const Request& request) {
        Handle handle = handleCount++;
        for (int count = 0; request.commits && count < request.repeatCount; count++) Commit(handle, request.site);
        return handle;
    }
    // The strides are the distances in elements between the parts for consecutive ranks.
    Handle Prepare(const Request& request, GM_ADDR send, uint64_t sendStride, GM_ADDR receive, uint64_t receiveStride,
                   uint64_t count) {
        Collective& collective = Allocate(request);
        uint64_t size = GetElementBytes(request.dataType, request.site);
        for (uint32_t peer = 0; peer < GetRankDim(request.site); peer++) {
            collective.peers[peer] = {uint64_t(send) + peer * sendStride * size, count * size,
                                      uint64_t(receive) + peer * receiveStride * size, count * size};
        }
        return Finish(request);
    }

    const AscendC::HcclCombineOpParam* context = nullptr;
    bool isSender = false;
    Handle handleCount = 0;
    Collective collectives[AscendC::HCCL_MAX_HANDLE_ID];
};

}  // namespace _omni

namespace AscendC {

template <HcclServerType Server = HCCL_SERVER_TYPE_AICPU, const auto& Config = DEFAULT_CFG>
class Hccl : public _omni::HcclClient {
public:
    void Init(GM_ADDR address, const void* = nullptr) { Start(address, Config); }
    void InitV2(GM_ADDR address, const void* = nullptr) { Start(address, Config); }
};

}  // namespace AscendC
