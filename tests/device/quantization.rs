//! Quantization and its inverses. The expected values are worked out by hand from the documented formulas.

use omni_emulator::device::FaultKind::*;

use super::faults::fault_tests;
use super::fixture::KernelFixture;

#[test]
fn per_channel_quantization_rounds_through_half() {
    KernelFixture::new().assert_prints(
        "auto a = NewIota(64), scales = NewFilled({1, 2, 3, 4}, 32); auto q = NewLocal<int8_t>(64);
         AscendQuant(q, a, scales, -1.0f); Print(q, 4, 32);                     // => 31 65 101 127
         AscendQuant(q, a, NewLocal<uint8_t>(512), scales, NewFilled({0.5}), 32, 32, 32); Print(q, 3); // => 0 2 6
         AscendQuant(q, NewFilled({2.5001}), NewFilled({1}), 0.0f, 32, 32); Print(q, 1);      // => 2",
    );
}

#[test]
fn dequantization_matches_formula() {
    KernelFixture::new().assert_prints(
        "auto a = NewIota<int32_t>(32); auto c = NewLocal(32), scales = NewFilled({0.5, 2}, 8);
         auto narrow = NewFilled<bfloat16_t>({7});
         AscendDequant(c, a, scales, {2, 8, 3}); Print(c, 4, 8);           // => 4 18 5 -nan
         AscendDequant(narrow, a, 3.0f, {2, 8, 8}); Print(narrow, 3, 7, 8); // => 21 7 45
         AscendDequant(c, a, scales, {1, 32, 8}); Print(c, 1, 31);         // => 62
         c = NewFilled({7}); AscendDequant(c, a, scales, 10); Print(c, 3, 8);     // => 4 18 7
         auto words = NewFilled<uint64_t>({0x140000000}); auto halves = NewLocal<half>(16);
         AscendDequant(halves, a, words, {1, 8, 8}); Print(halves, 1, 7);  // => 14",
    );
}

#[test]
fn anti_quantization_matches_formula() {
    KernelFixture::new().assert_prints(
        "auto a = NewIota<int8_t>(64);
         auto c = NewLocal<half>(64), offsets = NewFilled<half>({1, -1}), scales = NewIota<half>(64);
         AscendAntiQuant<int8_t, half, false>(c, a, offsets, scales, 2, {1, 32, 1, 32}); Print(c, 2, 34); // => 70 102
         AscendAntiQuant<int8_t, half, true>(c, a, offsets, scales, 32, {2, 1, 2, 1}); Print(c, 2, 31);   // => 0 31
         AscendAntiQuant<int8_t, half, false>(c, a, scales, 2, {2, 32, 2, 32}); Print(c, 1, 32);          // => 1024
         auto nibbles = NewFilled<uint8_t>({0xf3}, 32).ReinterpretCast<int4b_t>();
         AscendAntiQuant<int4b_t, half, false>(c, nibbles, half(2), half(0.5), 1); Print(c, 2); // => 2.5 0.5",
    );
}

#[test]
fn ascend950_quantization_policies_match_formula() {
    KernelFixture::from_soc("ascend950").assert_prints(
        "auto a = NewFilled({2.75}), scales = NewFilled({1, 2, 3, 4}), c = NewLocal(128);
         auto q = NewLocal<int8_t>(128);
         static constexpr QuantizeConfig groups{QuantizePolicy::PER_GROUP, true, RoundMode::CAST_FLOOR};
         Quantize<groups>(q, a, scales, 1.0f, {2, 64, 32}); Print(q, 4, 0, 32);         // => 3 6 9 12
         static constexpr AntiQuantizeConfig tokens{AntiQuantizePolicy::PER_TOKEN, true};
         AntiQuantize<tokens>(c, q, scales, scales, {2, 64}); Print(c, 4, 0, 32);       // => 4 7 22 28
         auto halves = NewLocal<half>(32);
         AntiQuantize<tokens>(halves, NewFilled<int8_t>({1}), NewFilled<half>({3}), NewFilled<half>({2048}), {1, 32});
         Print(halves, 1);                                                              // => 6148
         static constexpr DequantizeConfig rows{DequantizePolicy::PER_GROUP, false, 0};
         Dequantize<rows>(c, a, scales, 0, {4, 32, 32}); Print(c, 2, 98);               // => 8.25 11
         static constexpr AscendQuantConfig plain{false}; static constexpr auto token = AscendQuantPolicy::PER_TOKEN;
         AscendQuant<int8_t, float, float, false, plain, token>(q, a, scales, scales, {2, 32, 64});
         Print(q, 2, 0, 32);                                                            // => 3 6
         auto bytes = NewLocal<fp8_e4m3fn_t>(32); AscendQuant(bytes, NewFilled({1.06, 900}), 1.0f, 0.0f, 32);
         Cast(c, bytes, RoundMode::CAST_NONE, 2); Print(c, 2);                          // => 1 448",
    );
}

#[test]
fn casts_apply_scale_register() {
    KernelFixture::new().assert_prints(
        "auto a = NewIota<int16_t>(32); auto q = NewFilled<int8_t>({9}); auto c = NewLocal<half>(16);
         SetDeqScale(8.0f, -10, true); CastDeq<int8_t, int16_t, false, false>(q, a, 32);
         Print(q, 3, 15, 9);                                           // => 110 9 126
         Print(q, 1, 34);                                              // => 127
         VdeqInfo info; info.vdeqScale[1] = 2, info.vdeqOffset[1] = 200; SetDeqScale(NewLocal<uint64_t>(16), info);
         auto u = q.ReinterpretCast<uint8_t>(); CastDequant(u, a, 32); Print(u, 2, 17, 32); // => 202 234
         SetDeqScale(half(0.5)); CastDeq(c, NewIota<int32_t>(8), 8); Print(c, 1, 7);           // => 3.5",
    );
}

fault_tests! {
    detects_vector_dequantization_with_scalar_scale: KernelFixture::new(), Parameter,
    "with `isVecDeq` needs `SetDeqScale` of a tensor",
    "SetDeqScale(1.0f, 0, true);
     CastDeq<int8_t, int16_t, «true¦false»>(NewLocal<int8_t>(32), NewIota<int16_t>(16), 16); // fault";

    detects_unaligned_channel_rows: KernelFixture::new(), Alignment, "has rows of 12 elements",
    "AscendDequant(NewLocal(64), NewIota<int32_t>(64), NewIota(16), {2, «12¦16», 12}); // fault";
}
