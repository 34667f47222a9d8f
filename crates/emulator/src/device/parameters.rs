//! The parameters of instructions, other than their operands. This table is the only definition of each struct:
//! `omni/instructions.h` is generated from it.
//!
//! An `i64` or a `usize` is an `_omni::Integer` in C++, which accepts any integer, enumerator or address. It is wider
//! than CANN's field, so that a value which would wrap there can be reported.

use super::abi::{InstructionCall, InstructionOperand, StaticCString};

/// A type that a field of a parameter struct can have.
pub trait CppType {
    const CPP_NAME: &str;
}

macro_rules! define_cpp_types {
    ($($type:ty => $name:literal,)+) => {
        $(impl CppType for $type {
            const CPP_NAME: &str = $name;
        })+
    };
}

define_cpp_types! {
    i64 => "Integer",
    usize => "Integer",
    u64 => "uint64_t",
    bool => "bool",
    f32 => "float",
    StaticCString => "const char*",
    InstructionOperand => "Operand",
}

impl<T> CppType for *const T {
    const CPP_NAME: &str = "const void*";
}

impl<T> CppType for *mut T {
    const CPP_NAME: &str = "void*";
}

/// A struct of the table.
pub trait InstructionParameters: CppType + Copy {
    /// Identifies the struct in a [`Call`]. It is never 0, which means no parameters.
    const TYPE_ID: u64;
}

/// What the header generator needs to declare a struct.
pub struct StructLayout {
    pub name: &'static str,
    pub type_id: u64,
    pub size_bytes: usize,
    /// The C++ type and the name of each field.
    pub fields: &'static [(&'static str, &'static str)],
}

impl InstructionCall {
    /// Panics if the header passed a struct other than `T`; the core reports that as a fault.
    #[inline]
    pub(crate) fn get_parameters<T: InstructionParameters>(&self) -> T {
        assert!(self.parameter_type_id == T::TYPE_ID, "`{}` needs `{}`", self.call_site.opcode.get_name(), T::CPP_NAME);
        // SAFETY: the type ID shows that the address is that of a `T`, which lives until the instruction returns.
        unsafe { *(self.parameter_address as *const T) }
    }

    /// Runs `function` on a copy of this call that has `parameters`.
    pub(crate) fn run_with_parameters<T: InstructionParameters, R>(
        &self,
        parameters: &T,
        function: impl FnOnce(&Self) -> R,
    ) -> R {
        function(&Self {
            parameter_type_id: T::TYPE_ID,
            parameter_address: std::ptr::from_ref(parameters) as usize,
            ..*self
        })
    }
}

macro_rules! define_parameters {
    ($($(#[$attribute:meta])* $name:ident { $($field:ident: $type:ty,)+ })+) => {
        enum StructIndex {
            $($name,)+
        }

        $(
            $(#[$attribute])*
            #[repr(C)]
            #[derive(Debug, Clone, Copy)]
            pub struct $name {
                $(pub $field: $type,)+
            }

            impl CppType for $name {
                const CPP_NAME: &str = stringify!($name);
            }

            impl InstructionParameters for $name {
                const TYPE_ID: u64 = StructIndex::$name as u64 + 1;
            }
        )+

        pub(crate) const STRUCT_LAYOUTS: &[StructLayout] = &[$(StructLayout {
            name: $name::CPP_NAME,
            type_id: $name::TYPE_ID,
            size_bytes: size_of::<$name>(),
            fields: &[$((<$type>::CPP_NAME, stringify!($field)),)+],
        },)+];
    };
}

define_parameters! {
    /// A range of the Unified Buffer from which buffers are allocated.
    BufferPool {
        start: u64,
        next: u64,
        end: u64,
    }

    /// Rows of `column_count` elements, `row_stride` elements apart.
    MatrixShape {
        row_count: usize,
        column_count: usize,
        row_stride: usize,
    }

    /// The optional tensors of a softmax. Each holds one value per row.
    RowStatistics {
        sum: InstructionOperand,
        max: InstructionOperand,
        old_sum: InstructionOperand,
        old_max: InstructionOperand,
        rescale: InstructionOperand,
    }

    /// The optional operands of a normalization, whose input is `alpha * source + residual`.
    NormalizationOperands {
        gamma: InstructionOperand,
        beta: InstructionOperand,
        epsilon: InstructionOperand,
        mean: InstructionOperand,
        variance: InstructionOperand,
        rstd: InstructionOperand,
        input_mean: InstructionOperand,
        input_variance: InstructionOperand,
        residual: InstructionOperand,
        alpha: InstructionOperand,
    }

    /// `SetFlag`, `WaitFlag` and the allocation of event IDs.
    EventParameters {
        source_pipe: i64,
        destination_pipe: i64,
        event_id: i64,
    }

    /// `PipeBarrier`.
    BarrierParameters {
        pipe: i64,
    }

    /// `SyncAll`. A `core_count` of 0 means all cores.
    SyncAllParameters {
        core_count: i64,
        is_vector_only: bool,
    }

    /// `CrossCoreSetFlag` and `CrossCoreWaitFlag`.
    CrossCoreFlagParameters {
        flag_id: i64,
        mode: i64,
        pipe: i64,
    }

    /// `IBSet` and `IBWait`.
    BlockEventParameters {
        block_index: i64,
        event_id: i64,
    }

    /// `GetCtrlSpr` and `SetCtrlSpr`. The bit range is inclusive.
    ControlBitsParameters {
        first_bit: i64,
        last_bit: i64,
        value: i64,
    }

    /// `printf` and `assert`.
    TextParameters {
        text: StaticCString,
    }

    /// `DumpTensor`.
    DumpParameters {
        label: i64,
        element_count: usize,
    }

    /// `InitBuffer`. `owner` is the address of a `TBufPool`, or 0 for the `TPipe`.
    InitBufferParameters {
        pool: *mut BufferPool,
        buffer_count: i64,
        size_bytes: i64,
        source_position: i64,
        destination_position: i64,
        depth: i64,
        owner: i64,
    }

    /// `InitBufPool`.
    InitPoolParameters {
        pool: *mut BufferPool,
        size_bytes: i64,
    }

    /// `Reset` of a `TPipe` or a `TBufPool`.
    ResetParameters {
        owner: i64,
    }

    /// The methods of a queue. `AllocTensor` and `DeQue` write the buffer's bounds to `address_range`.
    QueueParameters {
        queue_handle: i64,
        buffer_handle: i64,
        source_position: i64,
        destination_position: i64,
        address_range: *mut [usize; 2],
    }

    /// `SetUserTag` and `GetUserTag`.
    TagParameters {
        buffer_handle: i64,
        tag: i64,
    }

    /// The `TPosition` of a new `LocalTensor`.
    PositionParameters {
        position: i64,
    }

    /// The scratch buffer of the next library function.
    ScratchParameters {
        size_bytes: usize,
        reuses_source: bool,
    }

    /// `GET_TILING_DATA`.
    TilingDataParameters {
        destination: *mut u8,
        source_address: usize,
        size_bytes: usize,
    }

    /// A scalar access to a tensor. Only a write to global memory has a `value`.
    ElementParameters {
        index: i64,
        size_bytes: usize,
        value: *const u8,
        bypasses_cache: bool,
    }

    /// An index that is out of range for a `ListTensorDesc`.
    ListIndexParameters {
        index: i64,
        tensor_count: i64,
    }

    /// A scalar atomic or a cache invalidation.
    AddressParameters {
        address: usize,
        size_bytes: usize,
    }

    /// `entry` takes `closure`. The pointers after it are those of variables in `omni/simt.h`.
    SimtLaunchParameters {
        size_x: usize,
        size_y: usize,
        size_z: usize,
        entry: *const (),
        closure: *const (),
        thread_index: *mut [u32; 3],
        execute: *mut usize,
        hook: *mut usize,
        static_buffers: *const (),
        frame: usize,
    }

    /// An instruction of a SIMT thread: a lane's value, an address and its size, or a first thread and a count.
    SimtThreadParameters {
        value: u64,
        argument: i64,
        frame: usize,
    }

    /// One repetition of a prepared collective.
    HcclTaskParameters {
        sequence_number: usize,
        repetition: usize,
    }

    /// `segments` has, for each rank, the address and the size of what is sent, then of what is received.
    HcclCommitParameters {
        task: HcclTaskParameters,
        segments: *const [usize; 4],
        data_type: i64,
        reduce_operation: i64,
        is_reduction: bool,
    }

    HcclWindowParameters {
        rank: i64,
        window_index: usize,
    }

    /// A conversion with a `RoundMode`.
    RoundingParameters {
        round_mode: i64,
    }

    /// `DataCopy`. The length and the gaps are in 32-byte blocks.
    CopyParameters {
        block_count: i64,
        block_length: i64,
        source_gap: i64,
        destination_gap: i64,
    }

    /// `DataCopyPad`. The padding is in elements.
    PaddedCopyParameters {
        block_count: i64,
        block_length: i64,
        source_gap: i64,
        destination_gap: i64,
        left_padding: i64,
        right_padding: i64,
        is_compact: bool,
        has_16_bit_fields: bool,
    }

    /// An N-dimensional `DataCopy`. An axis is its size, both strides, and the left and right padding.
    NdCopyParameters {
        rank: usize,
        axes: *const [usize; 5],
    }

    /// `SetLoopModePara`. The strides are in bytes.
    LoopModeParameters {
        direction: usize,
        inner_count: usize,
        inner_source_stride: usize,
        inner_destination_stride: usize,
        outer_count: usize,
        outer_source_stride: usize,
        outer_destination_stride: usize,
    }

    /// `InitGlobalMemory` and `InitOutput`.
    FillParameters {
        element_count: usize,
    }

    /// `Brcb`, `Gatherb` and `Extract`.
    RepeatParameters {
        repeat_count: i64,
    }

    /// `Gather` and `Scatter`.
    OffsetParameters {
        base_offset: i64,
    }

    /// `GatherMask`.
    GatherMaskParameters {
        is_counter_mode: bool,
        element_count: i64,
        repeat_count: i64,
        block_stride: i64,
        repeat_stride: i64,
        pattern_stride: i64,
    }

    /// `Transpose`. `is_basic` selects the 16 x 16 instruction.
    TransposeParameters {
        matrix_count: usize,
        row_count: usize,
        column_count: usize,
        is_basic: bool,
    }

    /// `TransDataTo5HD`.
    BlockTransposeParameters {
        destinations: *const [usize; 16],
        sources: *const [usize; 16],
        repeat_count: i64,
        destination_stride: i64,
        source_stride: i64,
        writes_upper_half: bool,
        reads_upper_half: bool,
    }

    /// A comparison with a `CMPMODE`.
    CompareParameters {
        mode: i64,
    }

    /// `Select` with a `SELMODE`.
    SelectParameters {
        mode: i64,
    }

    /// `Sort32` and `Sort`.
    SortParameters {
        repeat_count: i64,
        is_full_sort: bool,
    }

    /// `MrgSort`.
    MergeSortParameters {
        list_lengths: *const [u16; 4],
        stops_when_exhausted: bool,
        valid_bits: i64,
        repeat_count: i64,
    }

    /// `TopK`.
    TopKParameters {
        shape: MatrixShape,
        k: usize,
        selects_largest: bool,
        has_indices: bool,
        has_finished_flags: bool,
        is_small_mode: bool,
    }

    /// A reduction with a `ReduceType`. `order` is a `ReduceOrder`; `writes_index` is `calIndex`.
    ReduceParameters {
        reduce_type: i64,
        order: i64,
        writes_index: bool,
    }

    /// Selects the value (0) or the index (1) of the last reduction.
    ReduceResultParameters {
        word_index: usize,
    }

    /// `Broadcast`.
    BroadcastParameters {
        rank: usize,
        destination_shape: *const u32,
        source_shape: *const u32,
    }

    /// A library reduction of each row or each column.
    RowReduceParameters {
        shape: MatrixShape,
        is_along_rows: bool,
    }

    /// `CumSum`.
    CumSumParameters {
        shape: MatrixShape,
        is_along_rows: bool,
        writes_last_row: bool,
    }

    /// `Pad` and `UnPad`. The padding is in elements.
    PadParameters {
        shape: MatrixShape,
        left_padding: usize,
        right_padding: usize,
    }

    /// The softmax functions and their gradients.
    SoftmaxParameters {
        shape: MatrixShape,
        statistics: RowStatistics,
        is_packed: bool,
        is_fractal: bool,
    }

    /// A quantization or its inverse. A group shares one scale; a group size of 0 means the whole axis.
    RescaleParameters {
        shape: MatrixShape,
        destination_stride: usize,
        group_row_count: usize,
        group_column_count: usize,
        round_mode: i64,
    }

    /// `CastDeq`.
    CastDeqParameters {
        has_lane_scales: bool,
        writes_upper_half: bool,
    }

    /// A normalization or its gradient. `scratch_float_count` comes from the tiling, or is 0.
    NormalizationParameters {
        shape: MatrixShape,
        operands: NormalizationOperands,
        scratch_float_count: usize,
        channel_count: usize,
        group_count: usize,
    }

    /// `WelfordUpdate`.
    WelfordUpdateParameters {
        shape: MatrixShape,
        sample_reciprocal: f32,
        is_in_place: bool,
    }

    /// `WelfordFinalize`. `variance_factor` is `sample_reciprocal`, or that with Bessel's correction.
    WelfordFinalizeParameters {
        shape: MatrixShape,
        sample_count: usize,
        head_sample_count: usize,
        head_lane_count: usize,
        tail_sample_count: usize,
        tail_lane_count: usize,
        lane_reciprocal: f32,
        sample_reciprocal: f32,
        variance_factor: f32,
    }

    /// An element-wise library function. `variant` is a template argument that changes its scratch space.
    MathParameters {
        variant: i64,
    }

    /// `Reg::CreateMask` and `Reg::UpdateMask`.
    CreateMaskParameters {
        address: usize,
        length_bytes: usize,
        step_bytes: usize,
    }

    /// A register instruction. With `merges`, inactive lanes keep their value; otherwise they become 0.
    MergeParameters {
        merges: bool,
    }

    /// `Reg::Cast` and `Reg::Truncate`.
    RegisterCastParameters {
        merges: bool,
        round_mode: i64,
        layout: i64,
        saturation_mode: i64,
    }

    /// `Reg::Reduce`.
    RegisterReduceParameters {
        reduce_type: i64,
        group_bytes: usize,
    }

    /// `Reg::Arange`.
    ArangeParameters {
        is_descending: bool,
    }

    /// `Reg::Pack` and `Reg::UnPack`.
    ResizeParameters {
        uses_upper_half: bool,
    }

    /// A register load or store with a `LoadDist`, `StoreDist` or `MaskDist`.
    DistributionParameters {
        distribution: usize,
        is_aligned: bool,
    }

    /// An unaligned register store.
    StoreBytesParameters {
        size_bytes: i64,
    }

    /// A register load or store by blocks.
    BlockStrideParameters {
        block_stride: usize,
    }

    /// A setting of the cube.
    CubeRegisterParameters {
        register_index: usize,
        value: u64,
    }

    /// A copy to L1 in the Nz layout. `column_stride` and `row_stride` are in blocks.
    NzCopyParameters {
        matrix_count: i64,
        row_count: i64,
        column_count: i64,
        source_matrix_stride: i64,
        source_stride: i64,
        column_stride: i64,
        row_stride: i64,
        matrix_stride: i64,
        is_column_major: bool,
    }

    /// The 2D `LoadData` and `LoadDataWithTranspose`. With `counts_fractals`, the source is not counted in squares.
    FractalLoadParameters {
        start_index: i64,
        repeat_count: i64,
        source_stride: i64,
        destination_gap: i64,
        is_descending: bool,
        is_transposed: bool,
        destination_fractal_gap: i64,
        source_fractal_gap: i64,
        counts_fractals: bool,
    }

    /// `LoadData2DParamsV2`, in fractals.
    TileLoadParameters {
        first_row: usize,
        first_column: usize,
        row_step: i64,
        column_step: i64,
        source_stride: i64,
        destination_stride: i64,
        is_transposed: bool,
    }

    /// The 3D `LoadData`.
    FeatureMapParameters {
        channel_count: i64,
        column_count: i64,
        row_count: i64,
        first_column: i64,
        first_row: i64,
        stride_width: usize,
        stride_height: usize,
        filter_width: usize,
        filter_height: usize,
        dilation_width: usize,
        dilation_height: usize,
        is_transposed: bool,
        uses_right_map: bool,
        has_destination_stride: bool,
    }

    /// `Mmad`. `allows_vector_mode` is the inverse of `disableGemv`.
    MmadParameters {
        m: i64,
        n: i64,
        k: i64,
        unit_flag: i64,
        aligns_depth: bool,
        adds_bias: bool,
        clears_sums: bool,
        allows_vector_mode: bool,
    }

    /// A copy out of L0C. `unsupported_feature` names a field that is set but not emulated. `split_mode` is
    /// `dualDstCtl`.
    FixpipeParameters {
        row_length: i64,
        row_count: i64,
        source_stride: i64,
        destination_stride: usize,
        quantization_mode: usize,
        unit_flag: i64,
        layout: i64,
        applies_relu: bool,
        splits_channels: bool,
        split_mode: i64,
        sub_block_index: usize,
        unsupported_feature: StaticCString,
    }

    /// A matrix that a `Matmul` reads. `stride` is the length of a row, or in NZ the height of a column.
    MatmulInput {
        tensor: InstructionOperand,
        first_index: usize,
        first_depth: usize,
        stride: usize,
        is_depth_major: bool,
        is_nz: bool,
    }

    /// One base block of a `Matmul`. `sum_capacity` is in bytes. An element of MX scales is a pair of them.
    MatmulParameters {
        sums: *mut u32,
        sum_capacity: usize,
        m: usize,
        n: usize,
        k: i64,
        left: MatmulInput,
        right: MatmulInput,
        left_scales: MatmulInput,
        right_scales: MatmulInput,
        sparse_indices: MatmulInput,
        accumulates: bool,
        uses_hf32: bool,
        rounds_away: bool,
    }

    /// The output of `m` rows of sums, padded from `n` to `padded_n`. Strides are in elements, and `layout` is a
    /// `CO2Layout`. `accumulates` applies to a destination in L0C.
    MatmulOutputParameters {
        sums: *const u32,
        sum_stride: usize,
        m: usize,
        n: usize,
        padded_n: usize,
        stride: usize,
        quantization_mode: usize,
        layout: i64,
        sub_block_index: usize,
        applies_relu: bool,
        splits_channels: bool,
        accumulates: bool,
    }

    /// The copy that a `Matmul` takes of an input in the Unified Buffer. `key` identifies the input.
    MatmulCaptureParameters {
        key: usize,
        size_bytes: usize,
    }

    /// `Mutex::Lock` and `Mutex::Unlock`. `pipe` is a `pipe_t`.
    MutexParameters {
        pipe: i64,
        mutex_id: i64,
    }
}
