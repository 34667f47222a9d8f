// Cooperative groups: the threads of a grid, of a block, of a tile of a block, or some lanes of a warp.
#pragma once

#include "simt.h"

namespace cooperative_groups {

enum class group_type : unsigned { thread_block_type, tiled_group_type, coalesced_group_type, grid_group_type };

// The emulator synchronizes the warps of a tile itself, and uses this memory only to pass values between them.
template <unsigned MaxBlockSize = 1024>
struct block_tile_memory {
    uint64_t words[MaxBlockSize / warpSize + 5];
};

class thread_group {
public:
    unsigned size() const { return threadCount; }
    unsigned num_threads() const { return threadCount; }
    unsigned thread_rank() const { return rank; }
    unsigned meta_group_rank() const { return groupRank; }
    unsigned meta_group_size() const { return groupCount; }
    group_type get_type() const { return type; }

    void sync() const {
        if (type == group_type::grid_group_type) {
            _omni::IssueInThread(_omni::Opcode::SimtGridBarrier);
        } else if (laneMask) {
            asc_threadfence_block();
        } else {
            _omni::IssueInThread(_omni::Opcode::SimtBarrier, _omni::GetThreadRank() - rank, threadCount);
        }
    }

    template <class T>
    T shfl(T value, int sourceRank) const {
        if (laneMask) return _omni::ReadLane(value, FindLane(static_cast<unsigned>(sourceRank) % threadCount));
        T* slot = reinterpret_cast<T*>(GetScratchWord());
        if (rank == static_cast<unsigned>(sourceRank) % threadCount) *slot = value;
        sync();
        value = *slot;
        sync();
        return value;
    }
    template <class T>
    T shfl_up(T value, unsigned delta) const { return shfl(value, delta <= rank ? rank - delta : rank); }
    template <class T>
    T shfl_down(T value, unsigned delta) const { return shfl(value, delta < threadCount - rank ? rank + delta : rank); }
    template <class T>
    T shfl_xor(T value, unsigned mask) const { return shfl(value, (rank ^ mask) < threadCount ? rank ^ mask : rank); }

    // A bit for each thread of the group, by rank.
    unsigned ballot(int predicate) const {
        unsigned lanes = asc_ballot(predicate), bits = 0;
        for (unsigned index = 0; index < threadCount; index++) bits |= (lanes >> FindLane(index) & 1) << index;
        return bits;
    }
    int any(int predicate) const {
        if (laneMask) return (asc_ballot(predicate) & laneMask) != 0;
        shfl(uint64_t{0}, 0);
        asc_atomic_or(GetScratchWord(), predicate != 0);
        sync();
        int result = *GetScratchWord();
        sync();
        return result;
    }
    int all(int predicate) const { return !any(!predicate); }

    // The group of the lanes in `mask`, which include the caller's.
    static thread_group FromLanes(unsigned mask) {
        return {group_type::coalesced_group_type, unsigned(__popc(mask)), unsigned(__popc(mask & lanemask_lt())), mask};
    }

    // The caller's tile, if this group is divided into tiles of `tileSize` consecutive ranks.
    thread_group SelectTile(unsigned tileSize) const {
        unsigned first = rank / tileSize * tileSize, count = min(tileSize, threadCount - first), mask = 0;
        for (unsigned index = 0; tileSize <= warpSize && index < count; index++) mask |= 1U << FindLane(first + index);
        return {type == group_type::coalesced_group_type ? type : group_type::tiled_group_type,
                count, rank - first, mask, rank / tileSize, (threadCount + tileSize - 1) / tileSize, scratch};
    }

    unsigned FindLane(unsigned index) const {
        if (type != group_type::coalesced_group_type) return (laneid() - rank + index) % warpSize;
        unsigned mask = laneMask;
        for (; index > 0; index--) mask &= mask - 1;
        return __builtin_ctz(mask);
    }

    uint64_t* GetScratchWord() const { return scratch + (_omni::GetThreadRank() - rank) / warpSize; }

    group_type type;
    unsigned threadCount, rank;
    // 0 for a group of several warps.
    unsigned laneMask = 0;
    unsigned groupRank = 0, groupCount = 1;
    uint64_t* scratch = nullptr;
};

struct thread_block : thread_group {
    static void sync() { asc_syncthreads(); }
    static unsigned thread_rank() { return _omni::GetThreadRank(); }
    static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned num_threads() { return size(); }
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 dim_threads() { return blockDim; }
    static dim3 group_dim() { return blockDim; }
};

struct grid_group : thread_group {
    static bool is_valid() { return true; }
    static unsigned long long block_rank() { return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z); }
    static unsigned long long num_blocks() { return gridDim.x * gridDim.y * gridDim.z; }
    static dim3 dim_blocks() { return gridDim; }
    static dim3 group_dim() { return gridDim; }
    static dim3 block_index() { return blockIdx; }
};

struct coalesced_group : thread_group {};

template <unsigned Size, class Parent = void>
struct thread_block_tile : thread_group {
    static_assert(Size > 0 && Size <= 2048 && (Size & (Size - 1)) == 0, "`Size` must be a power of two up to 2048");

    thread_block_tile(const thread_group& tile) : thread_group(tile) {}
    static constexpr unsigned size() { return Size; }
    static constexpr unsigned num_threads() { return Size; }
};

inline thread_block this_thread_block() {
    return {{group_type::thread_block_type, thread_block::size(), thread_block::thread_rank()}};
}
template <unsigned MaxBlockSize>
inline thread_block this_thread_block(block_tile_memory<MaxBlockSize>& memory) {
    thread_block block = this_thread_block();
    block.scratch = memory.words;
    return block;
}
inline grid_group this_grid() {
    unsigned blockSize = thread_block::size();
    return {{group_type::grid_group_type, unsigned(grid_group::num_blocks() * blockSize),
             unsigned(grid_group::block_rank() * blockSize + thread_block::thread_rank())}};
}
inline coalesced_group coalesced_threads() { return {thread_group::FromLanes(asc_activemask())}; }

template <unsigned Size, class Parent>
inline thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) { return parent.SelectTile(Size); }
inline thread_group tiled_partition(const thread_group& parent, unsigned size) { return parent.SelectTile(size); }
inline coalesced_group tiled_partition(const coalesced_group& parent, unsigned size) { return {parent.SelectTile(size)}; }

inline coalesced_group binary_partition(const thread_group& parent, bool predicate) {
    unsigned lanes = asc_ballot(predicate);
    coalesced_group group{thread_group::FromLanes(parent.laneMask & (predicate ? lanes : ~lanes))};
    group.groupRank = predicate;
    group.groupCount = 2;
    return group;
}

template <class Group>
inline void sync(const Group& group) { group.sync(); }

}  // namespace cooperative_groups
