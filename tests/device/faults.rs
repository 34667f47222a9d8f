//! Kernels with one bug each. In a body, `«faulty¦correct»` gives the faulty code and its correction.

use std::time::Duration;

use omni_emulator::device::FaultKind;
use omni_emulator::device::FaultKind::*;

use super::fixture::KernelFixture;

/// Asserts that the faulty kernel fails on the line marked `// fault`, and that the corrected kernel passes.
#[track_caller]
pub fn assert_fault(fixture: &KernelFixture, rule: FaultKind, message: &str, body: &str) {
    let (prefix, remainder) = body.split_once('«').unwrap();
    let (faulty_code, remainder) = remainder.split_once('¦').unwrap();
    let (correct_code, suffix) = remainder.split_once('»').unwrap();

    let fault = fixture.try_run(&[prefix, faulty_code, suffix].concat()).expect_err("the faulty kernel did not fail");
    let line = 1 + body.lines().position(|line| line.ends_with("// fault")).unwrap();
    assert!(fault.to_string().starts_with(&format!("body.cpp:{line}: ")), "{fault}");
    assert!(fault.message.contains(message), "{fault}");
    assert_eq!(fault.rule, rule, "{fault}");
    fixture.run(&[prefix, correct_code, suffix].concat());
}

#[test]
fn hazards_warn_macro_downgrades_hazards_to_warnings() {
    let fixture = KernelFixture::new().with_manual_sync().with_block_count(2);
    let body = "#define OMNI_PACK_HAZARDS_WARN
        auto a = NewLocal(8), b = NewLocal(64); TBuf<> unused;
        pipe.InitBuffer(unused, 200 * 1024);
        for (int i = 0; i < 2; i++) Duplicate(a, 2.0f, 32), PipeBarrier<PIPE_V>();
        Mul(b, a, a, 8); Add(b, b, b, 8);
        SetFlag<HardEvent::V_MTE3>(0); SetFlag<HardEvent::V_MTE3>(0);
        WaitFlag<HardEvent::V_MTE3>(0); DataCopy(y, b, 8);\n";
    let run = fixture.run(body);
    let warnings = run.report.warnings.iter().map(|warning| (warning.site.as_ref().unwrap().line, warning.rule));
    assert_eq!(Vec::from_iter(warnings), [(3, BufferOverflow), (4, BufferOverflow), (5, Synchronization), (6, Event)]);
    assert_eq!(run.get_output::<f32>()[0], 8.0);

    let fault = fixture.try_run(&format!("{body} Duplicate(unused.Get<float>(), 0.0f, 50 * 1024);")).unwrap_err();
    assert!(fault.message.contains("past the end of the Unified Buffer"), "{fault}");
}

#[test]
fn hazards_warn_macro_downgrades_shared_cache_line() {
    let run = KernelFixture::new()
        .with_block_count(3)
        .run("#define OMNI_PACK_HAZARDS_WARN\n y.SetValue(GetBlockIdx(), 1.0f);");
    assert_eq!(Vec::from_iter(run.report.warnings.iter().map(|warning| warning.rule)), [Race]);
}

#[test]
fn unread_buffer_overrun_is_a_warning() {
    let run = KernelFixture::new().run(
        "auto result = NewLocal(8), unused = NewLocal(64), kept = NewLocal(8), scratch = NewLocal(64);
         Duplicate(kept, 3.0f, 32);
         DataCopy(result, kept, 32);
         Duplicate(scratch, 2.0f, 64); Mul(result, result, scratch, 8);
         SyncPipes<HardEvent::V_MTE3>(); DataCopy(y, result, 8);",
    );
    let warnings = run.report.warnings.iter().map(|warning| warning.to_string());
    let expected = [(2, "Duplicate"), (3, "DataCopy")].map(|(line, name)| {
        format!(
            "body.cpp:{line}: `{name}` writes 96 bytes past the end of its buffer. \
             Enlarge the buffer, or use fewer elements (core 0)"
        )
    });
    assert_eq!(Vec::from_iter(warnings), expected);
    assert_eq!(run.get_output::<f32>()[..9], [6.0, 6.0, 6.0, 6.0, 6.0, 6.0, 6.0, 6.0, 0.0]);
}

#[test]
fn hazards_with_a_certain_result_are_warnings() {
    let run = KernelFixture::new().run(
        "auto small = NewLocal(8), idle = NewLocal(128), scratch = NewLocal(128); TBuf<> unused;
         TQue<TPosition::VECIN, 1> queue; pipe.InitBuffer(queue, 2, 512);
         pipe.InitBuffer(unused, 200 * 1024);
         queue.EnQue(queue.AllocTensor<float>()); auto first = queue.DeQue<float>();
         auto second = queue.DeQue<float>();
         Duplicate(small, 0.0f, 128); Abs(first, small, 128);
         Sigmoid(second, second, scratch.ReinterpretCast<uint8_t>(), 128);
         SyncPipes<HardEvent::V_MTE3>(); DataCopy(y, first, 128);",
    );
    let warnings = run.report.warnings.iter().map(|warning| (warning.site.as_ref().unwrap().line, warning.rule));
    assert_eq!(Vec::from_iter(warnings), [(3, BufferOverflow), (5, Queue), (6, BufferOverflow), (7, Overlap)]);
    assert_eq!(run.get_output::<f32>()[..128], [0.5; 128]);
}

macro_rules! fault_tests {
    ($($name:ident: $fixture:expr, $rule:ident, $message:literal, $body:literal;)*) => {
        $(#[test]
        fn $name() {
            $crate::device::faults::assert_fault(&$fixture, $rule, $message, $body);
        })*
    };
}
pub(crate) use fault_tests;

fault_tests! {
    detects_vector_read_during_load: KernelFixture::new(), Synchronization,
    "`Abs` reads memory that `DataCopy` at body.cpp:2 may still be writing: synchronisation is missing. \
     Put `SetFlag` and `WaitFlag` for `HardEvent::MTE2_V` between them",
    "auto a = NewLocal(64), b = NewLocal(64);
     DataCopy(a, x, 64); «¦SyncPipes<HardEvent::MTE2_V>();»
     Abs(b, a, 64); // fault";

    detects_store_during_vector_write: KernelFixture::new(), Synchronization, "`HardEvent::V_MTE3`",
    "auto a = NewLocal(64);
     Duplicate(a, 1.0f, 64); SyncPipes<HardEvent::«MTE3_V¦V_MTE3»>();
     DataCopy(y, a, 64); // fault";

    detects_load_during_store: KernelFixture::new(), Synchronization, "may still be reading",
    "auto a = NewLocal(64);
     for (int i = 0; i < 2; i++) {
         DataCopy(a, x[64 * i], 64); // fault
         SyncPipes<HardEvent::MTE2_MTE3>();
         DataCopy(y[64 * i], a, 64); «¦SyncPipes<HardEvent::MTE3_MTE2>();»
     }";

    detects_flag_set_before_load: KernelFixture::new(), Synchronization, "`HardEvent::MTE2_V`",
    "auto a = NewLocal(64);
     «SetFlag<HardEvent::MTE2_V>(0); DataCopy(a, x, 64);¦DataCopy(a, x, 64); SetFlag<HardEvent::MTE2_V>(0);»
     WaitFlag<HardEvent::MTE2_V>(0);
     Abs(a, a, 64); // fault";

    detects_missing_vector_barrier: KernelFixture::new().with_manual_sync(), Synchronization,
    "Put `PipeBarrier<PIPE_V>()` between them, as `--cce-auto-sync` is off",
    "auto a = NewLocal(64);
     Duplicate(a, 1.0f, 64); «¦PipeBarrier<PIPE_V>();»
     Exp(a, a, 64); // fault";

    detects_scalar_read_during_vector_write: KernelFixture::new().with_manual_sync(), Synchronization,
    "`HardEvent::V_S`",
    "auto a = NewLocal(64);
     Duplicate(a, 1.0f, 64); «¦SyncPipes<HardEvent::V_S>();»
     a.GetValue(3); // fault";

    detects_store_during_scalar_write: KernelFixture::new().with_manual_sync(), Synchronization, "`HardEvent::S_MTE3`",
    "auto a = NewLocal(8);
     a.SetValue(0, 1.0f); «¦SyncPipes<HardEvent::S_MTE3>();»
     DataCopy(y, a, 8); // fault";

    detects_store_during_reference_assignment: KernelFixture::new().with_manual_sync(), Synchronization,
    "reads memory that `operator()` at body.cpp:2 may still be writing",
    "auto a = NewLocal(8);
     a(0) = 1.0f; «¦SyncPipes<HardEvent::S_MTE3>();»
     DataCopy(y, a, 8); // fault";

    detects_reference_assignment_race: KernelFixture::new().with_block_count(2), Race,
    "`operator()` writes byte 0 of `y`",
    "y(«0¦16 * GetBlockIdx()») = 1 + GetBlockIdx(); // fault";

    detects_shared_cache_line: KernelFixture::new().with_block_count(2), Race,
    "`SetValue` writes byte 60 of `y`, in a cache line that core 0 writes with `SetValue` at body.cpp:1",
    "y.SetValue(GetBlockIdx() * «15¦16», 1.0f); // fault";

    detects_shared_cache_line_unless_cache_is_bypassed: KernelFixture::new().with_block_count(2), Race,
    "in a cache line",
    "«y.SetValue(GetBlockIdx(), 1.0f)¦WriteGmByPassDCache((float*)out + GetBlockIdx(), 1.0f)»; // fault";

    detects_intrinsic_read_during_load: KernelFixture::new(), Synchronization,
    "`vexp` reads memory that `copy_gm_to_ubuf`",
    "float* a = (float*)NewLocal(64).GetPhyAddr();
     copy_gm_to_ubuf(a, in, 0, 1, 8, 0, 0); «¦SyncPipes<HardEvent::MTE2_V>();»
     vexp(a, a, 1, 1, 1, 8, 8); // fault";

    detects_overlapping_stores: KernelFixture::new(), Synchronization, "`PipeBarrier<PIPE_MTE3>()`",
    "auto a = NewIota(64);
     DataCopy(y, a, 64); «¦PipeBarrier<PIPE_MTE3>();»
     DataCopy(y[60], a, 64); // fault";

    detects_global_load_during_store: KernelFixture::new(), Synchronization, "`HardEvent::MTE3_MTE2`",
    "auto a = NewIota(64), b = NewLocal(64);
     DataCopy(y, a, 64); «¦SyncPipes<HardEvent::MTE3_MTE2>();»
     DataCopy(b, y, 64); // fault";

    detects_global_store_during_load: KernelFixture::new(), Synchronization, "`HardEvent::MTE2_MTE3`",
    "auto a = NewIota(64), b = NewLocal(64);
     DataCopy(b, y, 64); «¦SyncPipes<HardEvent::MTE2_MTE3>();»
     DataCopy(y, a, 64); // fault";

    detects_hazard_after_scalar_write_to_other_buffer: KernelFixture::new(), Synchronization, "`HardEvent::MTE2_V`",
    "auto a = NewLocal(128), b = NewLocal(128);
     DataCopy(a, x, 64);
     «b¦a».SetValue(64, 1.0f);
     Abs(b, a, 64); // fault";

    detects_hazard_after_progression_in_other_buffer: KernelFixture::new(), Synchronization, "`HardEvent::MTE2_V`",
    "auto a = NewLocal(128), b = NewLocal(128);
     DataCopy(a, x, 64);
     ArithProgression(«b¦a»[64], 0.0f, 1.0f, 64);
     Abs(b, a, 64); // fault";

    detects_index_generation_during_vector_write: KernelFixture::new().with_manual_sync(), Synchronization,
    "`HardEvent::V_S`",
    "auto a = NewLocal(64);
     Duplicate(a, 1.0f, 64); «PipeBarrier<PIPE_V>();¦SyncPipes<HardEvent::V_S>();»
     CreateVecIndex(a, 0.0f, 64); // fault";

    detects_gather_write_during_store: KernelFixture::new(), Synchronization, "`HardEvent::MTE3_V`",
    "auto a = NewIota(16); auto offsets = NewLocal<uint32_t>(16);
     for (uint32_t i = 0; i < 16; i++) offsets.SetValue(i, i / 8 * 32 + «4¦0»);
     DataCopyPad(y, a, DataCopyExtParams{2, 4, 0, 0, 0});
     Gather(a, a, offsets, 0, 16); // fault";

    detects_strided_write_during_load: KernelFixture::new(), Synchronization, "`HardEvent::MTE2_V`",
    "auto a = NewLocal(256);
     DataCopy(a, x, DataCopyParams{8, 1, 0, 3});
     Duplicate(a[8], 0.0f, «25¦24», 7, 1, 4); // fault";

    detects_missing_enqueue: KernelFixture::new(), Synchronization, "`HardEvent::MTE2_V`",
    "TQue<TPosition::VECIN, 1> queue; pipe.InitBuffer(queue, 2, 256);
     auto a = queue.AllocTensor<float>();
     DataCopy(a, x, 64); «¦queue.EnQue(a); a = queue.DeQue<float>();»
     Abs(a, a, 64); // fault";

    detects_use_after_free: KernelFixture::new(), Synchronization, "`HardEvent::V_MTE2`",
    "TQue<TPosition::VECIN, 1> queue; pipe.InitBuffer(queue, 1, 256); auto b = NewLocal(64);
     for (int i = 0; i < 2; i++) {
         auto a = queue.AllocTensor<float>();
         DataCopy(a, x, 64); // fault
         queue.EnQue(a); a = queue.DeQue<float>();
         «queue.FreeTensor(a); Abs(b, a, 64);¦Abs(b, a, 64); queue.FreeTensor(a);»
     }";

    detects_misaligned_vector_operand: KernelFixture::new(), Alignment,
    "`Adds` needs an operand aligned to 32 bytes, but it starts 12 bytes",
    "auto a = NewIota(64);
     Adds(a, a[«3¦8»], 1.0f, 8); // fault";

    detects_misaligned_copy: KernelFixture::new(), Alignment, "aligned to 32 bytes",
    "auto a = NewLocal(64);
     DataCopyPad(a[«1¦8»], x[1], DataCopyExtParams{1, 4, 0, 0, 0}, {}); // fault";

    detects_unified_buffer_exhaustion: KernelFixture::new(), BufferOverflow,
    "brings the buffers to 196672 bytes, but the Unified Buffer of ascend910b has 196608",
    "TQue<TPosition::VECIN, 1> queue;
     pipe.InitBuffer(queue, 2, 96 * 1024 + «1¦0»); queue.AllocTensor<uint8_t>();
     auto last = queue.AllocTensor<uint8_t>();
     last.SetValue(last.GetSize() - 1, 0); // fault";

    detects_pool_exhaustion: KernelFixture::new(), BufferOverflow, "but its pool has 64",
    "TBufPool<TPosition::VECCALC> pool; TBuf<> buffer; pipe.InitBufPool(pool, 64);
     pool.InitBuffer(buffer, «65¦64»); // fault";

    detects_destination_overrun: KernelFixture::new(), BufferOverflow,
    "`Abs` reads bytes corrupted by `Cast` at body.cpp:2, which writes 128 bytes past the end of its buffer",
    "auto narrow = NewIota<half>(64); auto wide = NewLocal<«half¦float»>(64).ReinterpretCast<float>();
     auto next = NewIota(64); Cast(wide, narrow, RoundMode::CAST_NONE, 64);
     Abs(next, next, 64); // fault";

    detects_read_of_overwritten_own_overrun: KernelFixture::new(), BufferOverflow,
    "`Abs` reads 480 bytes past the end of its buffer",
    "auto small = NewLocal(8), next = NewLocal(128), result = NewLocal(128);
     Duplicate(small, 1.0f, 128); «Duplicate(next, 2.0f, 8);¦»
     Abs(result, small, 128); // fault";

    detects_strided_overrun: KernelFixture::new(), BufferOverflow, "writes 224 bytes past the end of its buffer",
    "auto a = NewLocal(128), b = NewIota(64);
     Duplicate(a, 0.0f, 64, 2, «2¦1», 8);
     b.GetValue(48); // fault";

    detects_register_load_of_overrun_bytes: KernelFixture::from_soc("ascend950"), BufferOverflow,
    "reads bytes corrupted by `Duplicate` at body.cpp:2",
    "auto a = NewIota(8), b = NewIota(64); Reg::RegTensor<float> values;
     Duplicate(a, 0.0f, «16¦8»);
     Reg::LoadAlign(values, (float*)a.GetPhyAddr()); // fault";

    detects_read_of_copied_overrun_bytes: KernelFixture::new(), BufferOverflow,
    "reads bytes corrupted by `DataCopy` at body.cpp:2, which reads 480 bytes past the end of its buffer",
    "auto a = NewIota(8), b = NewLocal(128);
     DataCopy(b, a, 128);
     b.GetValue(«8¦7»); // fault";

    detects_vector_read_overrun: KernelFixture::new(), BufferOverflow,
    "`Abs` reads 256 bytes past the end of its buffer",
    "auto b = NewLocal(128), a = NewIota(64);
     Abs(b, a, «128¦120»); // fault";

    detects_load_overrun: KernelFixture::new(), BufferOverflow,
    "`DataCopy` writes 32 bytes past the end of its buffer. Enlarge the buffer",
    "DataCopy(NewLocal(«56¦64»), x, 64); // fault";

    detects_scalar_index_overrun: KernelFixture::new(), BufferOverflow, "`SetValue` writes 4 bytes past the end",
    "auto a = NewLocal(8);
     a.SetValue(«8¦7», 1.0f); // fault";

    detects_uninitialized_buffer: KernelFixture::new(), BufferOverflow, "a tensor that has no buffer",
    "TBuf<> buffer; «¦pipe.InitBuffer(buffer, 64);»
     Duplicate(buffer.Get<float>(), 0.0f, 8); // fault";

    detects_out_of_bounds_input_read: KernelFixture::new(), OutOfBounds,
    "reads global memory out of bounds: bytes 3872 to 4128 of `x`, which has 4096",
    "DataCopy(NewLocal(64), x[«968¦960»], 64); // fault";

    detects_out_of_bounds_tail_write: KernelFixture::new(), OutOfBounds,
    "writes global memory out of bounds: bytes 4068 to 4100 of `y`",
    "auto a = NewIota(8);
     «DataCopy(y[1017], a, 8);¦DataCopyPad(y[1017], a, DataCopyExtParams{1, 28, 0, 0, 0});» // fault";

    detects_index_into_other_tensor: KernelFixture::new(), OutOfBounds, "bytes 8192 to 8196 of `x`",
    "x.GetValue(«2048¦1023»); // fault";

    detects_negative_index: KernelFixture::new(), OutOfBounds, "4 bytes before the start of `y`",
    "y.SetValue(GetBlockIdx() - «1¦0», 1.0f); // fault";

    detects_uninitialized_global_tensor: KernelFixture::new(), OutOfBounds, "null pointer",
    "GlobalTensor<float> bias; «¦bias.SetGlobalBuffer((__gm__ float*)in);»
     DataCopy(NewLocal(8), bias[8], 8); // fault";

    detects_workspace_overrun: KernelFixture::new(), OutOfBounds, "of `workspace`",
    "DataCopy(NewGlobal<float>(GetUserWorkspace(workspace))[«1024¦1016»], NewIota(8), 8); // fault";

    detects_write_write_race: KernelFixture::new().with_block_count(4), Race,
    "`DataCopy` writes byte 24 of `y`, which core 0 writes with `DataCopy` at body.cpp:2",
    "auto a = NewIota(8);
     DataCopy(y[GetBlockIdx() * «6¦8»], a, 8); // fault";

    detects_read_write_race: KernelFixture::new().with_block_count(4), Race, "with no `SyncAll` between them",
    "auto a = NewIota(16), b = NewLocal(16);
     DataCopy(y[GetBlockIdx() * 16], a, 16); «PipeBarrier<PIPE_ALL>();¦SyncAll();»
     DataCopy(b, y[(GetBlockIdx() + 1) % 4 * 16], 16); // fault";

    detects_read_atomic_race: KernelFixture::new().with_block_count(2), Race, "the cores race",
    "auto a = NewIota(8);
     if (GetBlockIdx() == 0) { SetAtomicAdd<float>(); DataCopy(y, a, 8); SetAtomicNone(); }
     «PipeBarrier<PIPE_ALL>();¦SyncAll();» y.GetValue(0); // fault";

    detects_non_atomic_accumulation: KernelFixture::new().with_block_count(4), Race, "the cores race",
    "auto a = NewFilled({double(GetBlockIdx())}); «¦SetAtomicAdd<float>();»
     DataCopy(y, a, 8); // fault
     SetAtomicNone();";

    detects_queue_buffer_exhaustion: KernelFixture::new(), Deadlock,
    "`AllocTensor` would wait for ever: all 2 of its queue's buffers are in use",
    "TQue<TPosition::VECIN, 1> queue; pipe.InitBuffer(queue, 2, 32);
     for (int i = 0; i < 3; i++) {
         auto a = queue.AllocTensor<float>(); // fault
         «¦queue.FreeTensor(a);»
     }";

    detects_double_free: KernelFixture::new(), Queue, "`FreeTensor` at body.cpp:2 has already freed",
    "TQue<TPosition::VECIN, 1> queue; pipe.InitBuffer(queue, 2, 32); auto a = queue.AllocTensor<float>();
     «queue.FreeTensor(a);¦»
     queue.FreeTensor(a); // fault";

    detects_queue_overflow: KernelFixture::new(), Queue, "overfills a queue of depth 1",
    "TQue<TPosition::VECIN, «1¦2»> queue; pipe.InitBuffer(queue, 2, 32);
     queue.EnQue(queue.AllocTensor<float>());
     queue.EnQue(queue.AllocTensor<float>()); // fault";

    detects_queue_underflow: KernelFixture::new(), Queue, "`DeQue` takes from an empty queue",
    "TQue<TPosition::VECOUT, 1> queue; pipe.InitBuffer(queue, 1, 32); auto a = queue.AllocTensor<float>();
     «¦queue.EnQue(a);»
     queue.DeQue<float>(); // fault";

    detects_repeated_dequeue_of_deeper_queue: KernelFixture::new(), Queue, "`DeQue` takes from an empty queue",
    "TQue<TPosition::VECIN, «2¦1»> queue; pipe.InitBuffer(queue, 2, 32);
     queue.EnQue(queue.AllocTensor<float>()); queue.DeQue<float>();
     queue.DeQue<float>(); // fault";

    detects_shifted_in_place_library_call: KernelFixture::new(), Overlap, "`Sigmoid` does not work in place",
    "auto a = NewIota(128);
     Sigmoid(a[«8¦0»], a, 64); // fault";

    detects_uninitialized_queue: KernelFixture::new(), Queue, "`InitBuffer` has not set up",
    "TQue<TPosition::VECIN, 1> queue; «¦pipe.InitBuffer(queue, 1, 32);»
     queue.AllocTensor<float>(); // fault";

    detects_buffer_count_over_limit: KernelFixture::new(), Queue, "past its limit of 64 buffers",
    "TBuf<> buffers[«65¦64»];
     for (auto& buffer : buffers) pipe.InitBuffer(buffer, 32); // fault";

    detects_wait_on_unset_flag: KernelFixture::new(), Deadlock, "no `SetFlag` has set id 1 of `HardEvent::V_S`",
    "SetFlag<HardEvent::V_S>(EVENT_ID0);
     WaitFlag<HardEvent::V_S>(«EVENT_ID1¦EVENT_ID0»); // fault";

    detects_unmatched_set_flag: KernelFixture::new(), Event, "sets id 0 of `HardEvent::V_S` again",
    "SetFlag<HardEvent::V_S>(0);
     SetFlag<HardEvent::V_S>(0); // fault
     WaitFlag<HardEvent::V_S>(0); «¦WaitFlag<HardEvent::V_S>(0);»";

    detects_event_id_exhaustion: KernelFixture::new(), Event, "all 8 are in use",
    "for (int i = 0; i < 9; i++) {
         auto id = pipe.AllocEventID<HardEvent::V_S>(); // fault
         «¦pipe.ReleaseEventID<HardEvent::V_S>(id);»
     }";

    detects_core_exit_before_barrier: KernelFixture::new().with_block_count(3), Deadlock,
    "`SyncAll` would wait for ever: core 2 has ended",
    "«if (GetBlockIdx() == 2) return;¦»
     SyncAll(); // fault";

    detects_barrier_exceeding_core_count: KernelFixture::new().with_block_count(30), Deadlock,
    "the launch needs 60 cores and the chip has 48",
    "KERNEL_TASK_TYPE_DEFAULT(«KERNEL_TYPE_MIX_AIC_1_2¦KERNEL_TYPE_MIX_AIV_1_0»);
     SyncAll(); // fault";

    rejects_bfloat16_add_on_ascend910b: KernelFixture::new(), DataType,
    "`Add` does not take bfloat16_t on ascend910b; it takes float, half, int32_t, int16_t",
    "auto a = NewIota<«bfloat16_t¦half»>(16);
     Add(a, a, a, 16); // fault";

    rejects_bfloat16_sqrt_on_ascend950: KernelFixture::from_soc("ascend950"), DataType,
    "`Sqrt` does not take bfloat16_t on ascend950",
    "auto a = NewIota<bfloat16_t>(16);
     «Sqrt(a, a, 16);¦Add(a, a, a, 16);» // fault";

    rejects_unsupported_cast: KernelFixture::new(), DataType, "does not convert float to int8_t on ascend910b",
    "Cast(NewLocal<int8_t>(32), NewIota<«float¦half»>(32), RoundMode::CAST_RINT, 32); // fault";

    rejects_unsupported_round_mode: KernelFixture::new(), DataType, "float to bfloat16_t with `CAST_NONE`",
    "Cast(NewLocal<bfloat16_t>(16), NewIota(16), RoundMode::«CAST_NONE¦CAST_RINT», 16); // fault";

    detects_repeat_count_overflow: KernelFixture::new(), Parameter, "has a repeat count of 300, which wraps to 44",
    "auto a = NewLocal(300 * 64);
     Abs(a, a, 64, «300¦255», {1, 1, 8, 8}); // fault";

    detects_stride_overflow: KernelFixture::new(), Parameter, "has a repeat stride of 256; the hardware takes 0 to 255",
    "auto a = NewLocal(4096);
     Add(a, a, a, 64, 2, {1, 1, 1, 8, 8, «256¦255»}); // fault";

    detects_mask_longer_than_repeat: KernelFixture::new(), Parameter, "has a mask of 100; the hardware takes 0 to 64",
    "auto a = NewLocal<«float¦half»>(128);
     Abs(a, a, 100, 1, {}); // fault";

    detects_block_count_overflow: KernelFixture::new(), Parameter,
    "has a `blockCount` of 4096; the hardware takes 0 to 4095",
    "DataCopyPad(NewLocal(8 * 4096), x, DataCopyExtParams{«4096¦4095», 1, 0, 0, 0}, {}); // fault";

    detects_in_place_widening_cast: KernelFixture::new(), Overlap, "overwrites source elements before it has read them",
    "auto wide = NewLocal(256);
     Cast(wide, wide.ReinterpretCast<half>()[«0¦256»], RoundMode::CAST_NONE, 256); // fault";

    detects_in_place_library_call: KernelFixture::new(), Overlap, "`Silu` does not work in place",
    "auto a = NewIota(64);
     «Silu¦Gelu»(a, a, 64); // fault";

    detects_missing_barrier_before_library_call: KernelFixture::new().with_manual_sync(), Synchronization,
    "`PipeBarrier<PIPE_V>()`",
    "auto a = NewLocal(64), b = NewLocal(64);
     Duplicate(a, 1.0f, 64);
     «Silu¦Sigmoid»(b, a, 64); // fault";

    detects_missing_barrier_after_library_call: KernelFixture::new().with_manual_sync(), Synchronization,
    "`PipeBarrier<PIPE_V>()`",
    "auto a = NewLocal(64), b = NewLocal(64);
     «Log10¦Log»(b, a, 64);
     Abs(a, b, 64); // fault";

    reports_failed_assertion: KernelFixture::new(), Assertion, "`assert` failed: GetBlockNum() > 1",
    "ascendc_assert(GetBlockNum() > «1¦0», \"too few cores\"); // fault";

    rejects_unemulated_position: KernelFixture::new(), NotEmulated, "uses a `TPosition` that is not emulated",
    "TQue<TPosition::«C2PIPE2LOCAL¦VECIN», 1> queue;
     pipe.InitBuffer(queue, 1, 512); // fault";

    reports_invalid_pointer_crash: KernelFixture::new().with_block_count(3), Crash,
    "crashed with an invalid memory access; its last call was this `GetValue`",
    "x.GetValue(0); // fault
     *(volatile float*)«16¦out» = 1;";

    infinite_scalar_loop_times_out: KernelFixture { time_limit: Duration::from_secs(2), ..KernelFixture::new() },
    TimeLimit, "time limit of 2s",
    "x.GetValue(0); // fault
     for (volatile uint8_t i = 0; i < «256¦255»; i = i + 1) {}";

    infinite_instruction_loop_times_out: KernelFixture { time_limit: Duration::from_secs(2), ..KernelFixture::new() },
    TimeLimit,
    "still running",
    "for (uint8_t i = 0; i < «256¦255»; i++) PipeBarrier<PIPE_V>(); // fault";
}
