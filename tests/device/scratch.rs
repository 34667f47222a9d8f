//! The scratch space of library functions. The layouts are those that CANN's own functions leave on the ascend910b.

use omni_emulator::device::FaultKind::*;

use super::faults::fault_tests;
use super::fixture::KernelFixture;

#[test]
fn scratch_buffer_is_poisoned_only_where_cann_writes() {
    KernelFixture::new().assert_prints(
        "auto a = NewFilled({0.5}), c = NewLocal(128), live = NewFilled({7}, 3072);
         auto scratch = live.ReinterpretCast<uint8_t>();
         Log2(c, a, scratch, 64); Print(live, 1);            // => 7
         Sigmoid(c, a, scratch, 64); Print(live, 2, 63);     // => -nan 7
         Sin(c, a, scratch, 64); Print(live, 4, 1023, 64);   // => 7 -nan 7 7
         Print(live, 2, 2048 + 63);                          // => -nan 7
         Tan(c, a, scratch, 64); Print(live, 2, 255);        // => -nan 7
         live = NewFilled({7}); auto records = NewLocal(64);
         Sort<float, true>(records, a, NewIota<uint32_t>(32), live, 1); Print(live, 2, 63); // => -nan 7",
    );
}

#[test]
fn default_scratch_buffer_follows_pipe_allocations() {
    KernelFixture::new().assert_prints(
        "auto a = NewFilled({0.5}), c = NewLocal(128); LocalTensor<float> stack;
         PopStackBuffer<float, TPosition::LCM>(stack);
         Duplicate(stack, 7.0f, 16); Tanh(c, a, 8); Print(stack, 2, 7); // => -nan 7",
    );
}

#[test]
fn reusable_source_is_poisoned() {
    KernelFixture::new().assert_prints(
        "auto a = NewFilled({1}, 256), c = NewLocal(256); uint32_t shape[] = {2, 128};
         ReduceSum<float, Pattern::Reduce::AR>(c, a, shape, true); Print(a, 1);             // => 1
         Tanh<float, true>(c, a, 8); Print(a, 1);                                           // => 1
         ReduceSum<float, Pattern::Reduce::AR, true>(c, a, shape, true); Print(c, 2);       // => 128 128
         Print(a, 1);                                                                       // => -nan",
    );
}

#[test]
fn ascend950_preserves_scratch_buffer() {
    KernelFixture::from_soc("ascend950").assert_prints(
        "auto c = NewLocal(128), live = NewFilled({7}, 8);
         Sigmoid(c, NewFilled({0}), live.ReinterpretCast<uint8_t>(), 64); Print(live, 1); // => 7",
    );
}

fault_tests! {
    detects_scratch_overlapping_destination: KernelFixture::new(), Overlap, "`Tanh` overwrites its own operands",
    "auto a = NewIota(64), b = NewLocal(128);
     Tanh(b, a, b[«32¦64»].ReinterpretCast<uint8_t>(), 64); // fault";

    detects_scratch_plane_overlapping_source: KernelFixture::new(), Overlap, "its scratch space must not overlap them",
    "auto all = NewIota(1024), b = NewLocal(64);
     Cosh(b, all[«512¦64»], all.ReinterpretCast<uint8_t>(), 64); // fault";

    detects_scratch_write_during_store: KernelFixture::new(), Synchronization, "`HardEvent::MTE3_V`",
    "auto a = NewIota(64), b = NewLocal(64), earlier = NewIota(64);
     DataCopy(y, earlier, 64); «¦SyncPipes<HardEvent::MTE3_V>();»
     Tanh(b, a, earlier.ReinterpretCast<uint8_t>(), 64); // fault";

    detects_load_into_active_scratch: KernelFixture::new(), Synchronization, "`HardEvent::V_MTE2`",
    "auto a = NewIota(64), b = NewLocal(64), next = NewLocal(64);
     Tanh(b, a, next.ReinterpretCast<uint8_t>(), 64); «¦SyncPipes<HardEvent::V_MTE2>();»
     DataCopy(next, x, 64); // fault";

    detects_undersized_scratch_buffer: KernelFixture::new(), BufferOverflow,
    "`Erf` needs at least 512 bytes of scratch space, but is given 480",
    "Erf(NewLocal<half>(64), NewIota<half>(64), NewLocal<uint8_t>(«480¦512»), 64); // fault";

    detects_exhausted_default_scratch: KernelFixture::new(), BufferOverflow,
    "but `InitBuffer` has left 0 of the Unified Buffer",
    "auto a = NewIota(64), b = NewLocal(64); NewLocal<uint8_t>(TOTAL_UB_SIZE - «512¦768»);
     Sigmoid(b, a, 64); // fault";

    detects_scratch_smaller_than_tiling_requires: KernelFixture::new(), BufferOverflow, "needs at least 288 bytes",
    "RmsNormTiling plan{1, 2, 32, 32}; plan.mainBshLength = 64; plan.mainBsLengthAlign = 8;
     RmsNorm(NewLocal(64), NewIota(64), NewIota(32), NewLocal<uint8_t>(«256¦288»), 0.0f, plan); // fault";

    detects_sort_scratch_overlapping_destination: KernelFixture::new(), Overlap, "`Sort` overwrites its own result",
    "auto records = NewLocal(256);
     Sort<float, true>(records, NewIota(64), NewIota<uint32_t>(64), records[«64¦128»], 2); // fault";
}
