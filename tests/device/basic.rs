//! The basic API's results, and what correct kernels may rely on.

use super::fixture::KernelFixture;

#[test]
fn arithmetic_instructions_match_expected_values() {
    KernelFixture::new().assert_prints(
        "auto a = NewFilled({4, -9, 0.25}), b = NewFilled({2, 3, -1}), c = NewLocal(128);
         Add(c, a, b, 3); Print(c, 4);           // => 6 -6 -0.75 -nan
         Sub(c, a, b, 3); Print(c, 3);           // => 2 -12 1.25
         Div(c, a, b, 3); Print(c, 3);           // => 2 -3 -0.25
         Max(c, a, b, 3); Print(c, 3);           // => 4 3 0.25
         Mins(c, a, 1.0f, 3); Print(c, 3);       // => 1 -9 0.25
         Abs(c, a, 3); Rsqrt(c, c, 3); Print(c, 3); // => 0.5 0.3333333 2
         LeakyRelu(c, a, 0.5f, 3); Print(c, 3);  // => 4 -4.5 0.25
         MulAddDst(c, a, b, 3); Print(c, 3);     // => 12 -31.5 0
         FusedMulAdd(c, a, b, 3); Print(c, 3);   // => 50 286.5 -1
         Axpy(c, b, 2.0f, 3); Print(c, 3);       // => 54 292.5 -3
         SubRelu(c, a, b, 3); Print(c, 3);       // => 2 0 1.25
         c = a * b; Print(c, 2, 126);            // => 8 -27
         auto i = NewFilled<int32_t>({-7, 2147483647}), j = NewLocal<int32_t>(8);
         Adds(j, i, 1, 2); printf(\"%d\\n\", j.GetValue(1)); // => -2147483648
         ShiftRight(j, i, 1, 2); Print(j, 1);    // => -4
         auto bits = NewFilled<uint16_t>({12}); Not(bits, bits, 1);
         And(bits, bits, NewFilled<uint16_t>({15}), 1); Print(bits, 1); // => 3",
    );
}

#[test]
fn masks_repeats_and_strides_select_elements() {
    KernelFixture::new().assert_prints(
        "auto a = NewIota(256), c = NewFilled({-1}, 256);
         Adds(c, a, 0.0f, 2, 2, {1, 1, 1, 8}); Print(c, 11);        // => 0 1 -1 -1 -1 -1 -1 -1 64 65 -1
         uint64_t odd[2] = {0b1010, 0};
         Duplicate(c, 7.0f, odd, 1, 1, 8); Print(c, 5);             // => 0 7 -1 7 -1
         Muls<float, false>(c, a, 10.0f, MASK_PLACEHOLDER, 1, {}); Print(c, 5); // => 0 10 -1 30 -1
         Add(c, a, a, 64, 1, {1, 0, 2, 8, 8, 8}); Print(c, 3, 1, 8);  // => 2 18 34
         Duplicate(c, 0.0f, 64);
         Add(c, a, c, 64, 4, {1, 1, 1, 0, 8, 0}); Print(c, 2);      // => 384 388
         SetMaskCount(); SetVectorMask<float, MaskMode::COUNTER>(130);
         Abs<float, false>(c, a, MASK_PLACEHOLDER, 1, {}); Print(c, 3, 128); // => 128 129 -1
         Copy(c, a, 72, 2, {1, 2, 9, 1}); Print(c, 3, 56, 8);       // => 112 128 8
         SetMaskNorm(); ResetMask();
         Brcb(c, a[8], 2, {1, 8}); Print(c, 4, 7, 24);              // => 8 11 14 17
         Copy(c, a, 64, 2, {1, 0, 8, 1}); Print(c, 3, 63);          // => 7 8 9
         auto h = NewLocal<half>(128);
         Cast(h, a, RoundMode::CAST_NONE, 64, 2, {1, 1, 4, 8}); Print(h, 3, 63); // => 63 64 65",
    );
}

#[test]
fn copies_apply_strides_and_padding() {
    KernelFixture::new().assert_prints(
        "auto a = NewFilled({-1});
         DataCopy(a, x[1], 15); Print(a, 3, 6);                     // => 7 8 -1
         PipeBarrier<PIPE_ALL>();
         DataCopy(a, x, DataCopyParams{2, 1, 3, 1}); Print(a, 3, 0, 8); // => 0 -1 32
         PipeBarrier<PIPE_ALL>();
         DataCopyPad(a, x[5], DataCopyExtParams{2, 12, 8, 0, 0}, {}); Print(a, 10); // => 5 6 7 5 5 5 5 5 10 11
         PipeBarrier<PIPE_ALL>();
         DataCopyPad(a, x[5], DataCopyExtParams{1, 8, 0, 0, 0}, {true, 1, 2, 9.0f}); Print(a, 8); // => 9 5 6 9 9 9 9 9
         PipeBarrier<PIPE_ALL>();
         DataCopyPad(y[1], a, DataCopyParams{2, 8, 0, 4}); PipeBarrier<PIPE_ALL>();
         DataCopy(a, y, 8); Print(a, 7);                            // => 0 9 5 0 10 11 0
         PipeBarrier<PIPE_ALL>();
         DataCopy(a, x, Nd2NzParams{1, 2, 10, 0, 100, 2, 1, 0}); Print(a, 4, 1, 8); Print(a, 1, 18); // => 1 101 9 109
                                                                   // => 0",
    );
}

#[test]
fn ascend950_copies_match_expected_values() {
    KernelFixture::from_soc("ascend950").assert_prints(
        "auto a = NewFilled({-1});
         SetLoopModePara({2, 2, 40, 32, 400, 64}, DataCopyMVType::OUT_TO_UB);
         DataCopyPad(a, x, DataCopyExtParams{1, 4, 0, 0, 0}, {}); Print(a, 5, 0, 8); // => 0 10 100 110 -1
         ResetLoopModePara(DataCopyMVType::OUT_TO_UB); PipeBarrier<PIPE_ALL>();
         DataCopyPad<float, PaddingMode::Compact>(a, x, DataCopyExtParams{2, 8, 8, 0, 0}, {});
         Print(a, 4); // => 0 1 4 5
         PipeBarrier<PIPE_ALL>();
         DataCopyPad(a, x, DataCopyExtParams{1, 4, 0, 0, 0}, {true, 0, 0, 9.0f}); Print(a, 2); // => 0 9
         PipeBarrier<PIPE_ALL>();
         DataCopy(a, x, NdDmaParams<float, 2>{{{10, 1}, {1, 3}, {2, 2}, {1, 0}, {0, 0}}, 9});
         Print(a, 6); // => 9 0 10 9 1 11",
    );
}

#[test]
fn reductions_match_expected_values() {
    KernelFixture::new().assert_prints(
        "auto a = NewIota(256), c = NewFilled({-1}), work = NewLocal(64); auto raw = c.ReinterpretCast<uint32_t>();
         BlockReduceSum(c, a, 1, 10, 1, 1, 8); Print(c, 3);         // => 28 17 -1
         PairReduceSum(c, a, 1, 64, 1, 1, 8); Print(c, 3);          // => 1 5 9
         WholeReduceSum(c[1], a, 3, 2, 2, 1, 8); Print(c, 4);       // => 1 3 9 195
         WholeReduceMax(c, a, 5, 2, 1, 1, 8); Print(c, 2, 0, 2); Print(raw, 2, 1, 2); // => 4 68
                                                                   // => 4 4
         WholeReduceMin(c, a, 64, 2, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE); Print(c, 2); // => 0 64
         ReduceSum(c, a, work, 200); Print(c, 1);                   // => 19900
         ReduceSum(c, a, work, 2, 3, 8); Print(c, 1);               // => 387
         a.SetValue(70, 999); a.SetValue(90, 999);
         ReduceMax(c, a, work, 200, true); Print(c, 1); Print(raw, 1, 1); // => 999
                                                                   // => 70
         auto h = NewFilled<half>({2048, 1, 1, 1});
         WholeReduceSum(h, h, 4, 1, 1, 1, 8); Print(h, 1);          // => 2050",
    );
}

#[test]
fn compare_and_select_match_expected_values() {
    KernelFixture::new().assert_prints(
        "auto a = NewIota(128), b = NewFilled({1}), c = NewLocal(128); auto bits = NewLocal<uint8_t>(32);
         Compare(bits, a, b, CMPMODE::LE, 128); Print(bits, 2);     // => 3 0
         CompareScalar(bits, a, 66.0f, CMPMODE::LT, 128); Print(bits, 3, 7); // => 255 3 0
         Select(c, bits, a, b, SELMODE::VSEL_TENSOR_TENSOR_MODE, 128); Print(c, 3, 64); // => 64 65 1
         Select(c, bits, a, -5.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64, 2, {}); Print(c, 3, 64); // => 64 65 -5
         Select(c, bits, a, b, SELMODE::VSEL_CMPMASK_SPR, 128); Print(c, 3, 64); // => 64 65 66
         Compare(a, b, CMPMODE::EQ, 64, {}); GetCmpMask(bits); Print(bits, 1); // => 2
         Select<float, SELMODE::VSEL_CMPMASK_SPR>(c, NewFilled({8}), a, 1, {}); Print(c, 3); // => 0 8 2",
    );
}

#[test]
fn gather_and_transpose_reorder_elements() {
    KernelFixture::new().assert_prints(
        "auto a = NewIota(256), c = NewLocal(256); uint64_t kept;
         Gather(c, a, NewFilled<uint32_t>({40, 0, 8}), 4, 3); Print(c, 3); // => 11 1 3
         Gatherb(c, a, NewFilled<uint32_t>({64, 0}), 1, {1, 8}); Print(c, 3, 0, 8); // => 16 0 16
         GatherMask(c, a, 2, false, 0, {1, 2, 8, 0}, kept); Print(c, 3, 31); // => 63 65 67
         GatherMask(c, a, NewFilled<uint32_t>({0b10010}), true, 10, {1, 2, 2, 0}, kept); Print(c, kept); // => 1 4 17 20
         CreateVecIndex(c, 5.0f, 100); Print(c, 2, 98);             // => 103 104
         auto h = NewIota<half>(256), t = NewLocal<half>(256);
         Transpose(t, h); Print(t, 3, 15);                          // => 240 1 17
         Transpose(c, a, NewLocal<uint8_t>(32), {2, 2, 1, 3, TransposeType::TRANSPOSE_NCHW2NHWC});
         Print(c, 8); // => 0 3 1 4 2 5 6 9
         uint64_t to[16], from[16];
         for (int i = 0; i < 16; i++) to[i] = c[8 * i].GetPhyAddr(), from[i] = a[8 * i].GetPhyAddr();
         TransDataTo5HD<float>(to, from, {}); Print(c, 4, 14);      // => 112 120 1 9",
    );
}

#[test]
fn sort_orders_records() {
    KernelFixture::new().assert_prints(
        "auto scores = NewFilled({1, 5, 3, 5}, 64), sorted = NewLocal(128), merged = NewLocal(128),
         values = NewLocal(64);
         auto indices = NewIota<uint32_t>(64), order = NewLocal<uint32_t>(64);
         scores.SetValue(40, 9);
         Sort32(sorted, scores, indices, 2); Extract(values, order, sorted, 2); Print(order, 3, 31); // => 28 40 33
         uint16_t lengths[4] = {32, 32}; uint32_t taken[4];
         MrgSort(merged, {sorted, sorted[64], sorted, sorted}, {lengths, false, 3, 1});
         Extract(values, order, merged, 2); Print(values, 2); Print(order, 3); // => 9 5
                                                                   // => 40 1 3
         lengths[0] = 2;
         MrgSort<float, true>(merged, {sorted, sorted[64], sorted, sorted}, lengths, taken, 3, 1);
         printf(\"%u %u\\n\", taken[0], taken[1]);                 // => 2 1
         Sort<float, true>(sorted, scores, indices, merged, 2);
         Print(sorted.ReinterpretCast<uint32_t>(), 3, 1, 2); // => 40 1 3",
    );
}

#[test]
fn uninitialized_memory_is_poisoned() {
    KernelFixture::new()
        .assert_prints("Print(NewLocal<int32_t>(8), 1); // => -1\n Print(NewLocal<half>(16), 1); // => -nan");
}

#[test]
fn double_buffered_pipeline_reports_statistics() {
    let run = KernelFixture::new().with_manual_sync().with_block_count(4).run(
        "TQue<TPosition::VECIN, 2> loads; TQue<TPosition::VECOUT, 2> stores;
         pipe.InitBuffer(loads, 2, 256); pipe.InitBuffer(stores, 2, 256);
         for (int start = GetBlockIdx() * 256; start < (GetBlockIdx() + 1) * 256; start += 64) {
             auto a = loads.AllocTensor<float>(); DataCopy(a, x[start], 64); loads.EnQue(a); a = loads.DeQue<float>();
             auto b = stores.AllocTensor<float>(); Muls(b, a, 2.0f, 64); loads.FreeTensor(a);
             stores.EnQue(b); b = stores.DeQue<float>(); DataCopy(y[start], b, 64); stores.FreeTensor(b);
         }",
    );
    assert!(run.get_output::<f32>().iter().enumerate().all(|(index, value)| *value == 2.0 * index as f32));
    let report = run.report;
    assert_eq!((report.core_count, report.vector_instruction_count, report.vector_element_count), (4, 16, 1024));
    assert_eq!((report.copy_instruction_count, report.bytes_read, report.bytes_written), (32, 4096, 4096));
}

#[test]
fn queue_preserves_freed_data_and_synchronizes_other_buffers() {
    KernelFixture::new().assert_prints(
        "TQue<TPosition::VECIN, 1> queue; pipe.InitBuffer(queue, 1, 256); auto other = NewLocal(64);
         auto a = queue.AllocTensor<float>();
         DataCopy(other, x[64], 64); DataCopy(a, x, 64);
         queue.EnQue(a); a = queue.DeQue<float>();
         Add(a, a, other, 64);
         queue.FreeTensor(a); a = queue.AllocTensor<float>(); Print(a, 2); // => 64 66
         Gather(a, a, NewFilled<uint32_t>({4, 0}), 0, 2); Print(a, 2);            // => 66 64",
    );
}

#[test]
fn pools_share_memory() {
    KernelFixture::new().assert_prints(
        "TBufPool<TPosition::VECCALC> first, second; TBuf<> a, b;
         pipe.InitBufPool(first, 100 * 1024); pipe.InitBufPool(second, 100 * 1024, first);
         first.InitBuffer(a, 64); Duplicate(a.Get<float>(), 3.0f, 16); first.Reset();
         second.InitBuffer(b, 64); Print(b.Get<float>(), 1); // => 3
         pipe.Reset(); Print(NewLocal(48 * 1024), 1);             // => 3",
    );
}
