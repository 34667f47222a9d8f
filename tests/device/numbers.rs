//! Rounding, against the `half` crate and against the definitions of the modes.

use half::{bf16, f16};
use rand::{RngExt, SeedableRng};

use super::fixture::KernelFixture;

const SAMPLE_COUNT: usize = 8192;

/// Floats of every magnitude that `half` has, many of them ties, after the special ones.
fn generate_samples() -> Vec<f32> {
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(7);
    let special_values = [0.0, -0.0, 65504.0, 65519.9, 65520.0, -1e9, 2.9802322e-8, 1e-40, f32::MAX, f32::INFINITY];
    let generate_sample = |_| {
        let fraction = random.random::<u32>() >> 9 & u32::MAX << [0, 12, 15][random.random_range(0..3)];
        f32::from_bits(random.random_range(0..2) << 31 | random.random_range(100..144) << 23 | fraction)
    };
    special_values.into_iter().chain((special_values.len()..SAMPLE_COUNT).map(generate_sample)).collect()
}

/// Runs `statement` with the samples in `wide`, and returns the bits of `narrow`.
fn run_narrowing(element: &str, statement: &str) -> Vec<u16> {
    let fixture = KernelFixture {
        input: bytemuck::cast_slice(&generate_samples()).to_vec(),
        output_bytes: 2 * SAMPLE_COUNT,
        ..KernelFixture::new()
    };
    let run = fixture.run(&format!(
        "constexpr int N = {SAMPLE_COUNT}; auto wide = NewLocal(N); auto narrow = NewLocal<{element}>(N);
         DataCopy(wide, x, N); PipeBarrier<PIPE_ALL>(); {statement}; PipeBarrier<PIPE_ALL>();
         DataCopy(NewGlobal<{element}>(out), narrow, N);"
    ));
    run.get_output().to_vec()
}

#[test]
fn vectors_and_scalars_round_to_nearest_even() {
    let expected_half: Vec<u16> = generate_samples().into_iter().map(|value| f16::from_f32(value).to_bits()).collect();
    let expected_bfloat16: Vec<u16> =
        generate_samples().into_iter().map(|value| bf16::from_f32(value).to_bits()).collect();
    let scalar_statement =
        "for (int i = 0; i < N; i++) narrow.SetValue(i, wide.GetValue(i)), narrow(i) = float(narrow(i))";
    for statement in ["Cast(narrow, wide, RoundMode::CAST_RINT, N)", scalar_statement] {
        assert!(run_narrowing("half", statement) == expected_half, "{statement}");
        assert!(run_narrowing("bfloat16_t", statement) == expected_bfloat16, "{statement}");
    }
}

#[test]
fn directed_rounding_selects_correct_adjacent_value() {
    let run_cast = |mode: &str| run_narrowing("half", &format!("Cast(narrow, wide, RoundMode::CAST_{mode}, N)"));
    let [floor, ceil, trunc, ties_away, odd] = ["FLOOR", "CEIL", "TRUNC", "ROUND", "ODD"].map(run_cast);
    let decode_half = |bits| f16::from_bits(bits).to_f32();
    for (index, exact_value) in generate_samples().into_iter().enumerate() {
        assert!(decode_half(floor[index]) <= exact_value && exact_value <= decode_half(ceil[index]), "{exact_value}");
        assert_eq!(
            floor[index].abs_diff(ceil[index]),
            u16::from(decode_half(floor[index]) != exact_value),
            "{exact_value}"
        );
        let (toward_zero, away_from_zero) =
            if exact_value < 0.0 { (ceil[index], floor[index]) } else { (floor[index], ceil[index]) };
        assert_eq!(trunc[index], toward_zero, "{exact_value}");
        assert_eq!(odd[index], if toward_zero & 1 == 1 { toward_zero } else { away_from_zero }, "{exact_value}");
        let is_tie = exact_value - decode_half(toward_zero) == decode_half(away_from_zero) - exact_value;
        assert_eq!(
            ties_away[index],
            if is_tie { away_from_zero } else { f16::from_f32(exact_value).to_bits() },
            "{exact_value}"
        );
    }
}

#[test]
fn integers_round_and_saturate() {
    KernelFixture::new().assert_prints(
        "auto a = NewFilled({2.5, -2.5, 3.5, 1e10}), f = NewLocal(8); auto i = NewLocal<int32_t>(8);
         auto h = NewLocal<half>(16);
         Cast(i, a, RoundMode::CAST_RINT, 4); Print(i, 4);      // => 2 -2 4 2.147484e+09
         Cast(i, a, RoundMode::CAST_ROUND, 3); Print(i, 3);     // => 3 -3 4
         Cast(f, a, RoundMode::CAST_FLOOR, 3); Print(f, 3);     // => 2 -3 3
         SetDeqScale(half(0.5)); Cast(h, i, RoundMode::CAST_NONE, 2); Print(h, 2); // => 1.5 -1.5
         Cast(f, NewFilled<int32_t>({16777217}), RoundMode::CAST_CEIL, 1);
         printf(\"%.0f\\n\", f.GetValue(0)); // => 16777218
         auto bytes = NewLocal<int8_t>(32); Cast(bytes, NewFilled<half>({300, -1.5}), RoundMode::CAST_NONE, 2);
         Print(bytes, 2); // => 127 -2
         auto nibbles = bytes.ReinterpretCast<int4b_t>();
         Cast(nibbles, NewFilled<half>({9, -3}), RoundMode::CAST_RINT, 2);
         Cast(h, nibbles, RoundMode::CAST_NONE, 2); Print(h, 2); // => 7 -3
         Cast(h, a, RoundMode::CAST_NONE, 4); Print(h, 1, 3);   // => inf
         AscendCUtils::SetOverflow(0); Cast(h, a, RoundMode::CAST_NONE, 4); Print(h, 1, 3); // => 65504
         printf(\"%d\\n\", ScalarCast<float, int32_t, RoundMode::CAST_CEIL>(1.25f)); // => 2",
    );
}

#[test]
fn fp8_casts_round_to_nearest() {
    KernelFixture::from_soc("ascend950").assert_prints(
        "auto a = NewFilled({1.0625, -448, 0.002, 19}), f = NewLocal(8); auto e4 = NewLocal<fp8_e4m3fn_t>(32);
         auto e5 = NewLocal<fp8_e5m2_t>(32);
         Cast(e4, a, RoundMode::CAST_RINT, 4); Print(e4.ReinterpretCast<uint8_t>(), 4); // => 56 254 1 90
         Cast(f, e4, RoundMode::CAST_NONE, 4); Print(f, 4);     // => 1 -448 0.001953125 20
         Cast(e5, a, RoundMode::CAST_RINT, 4); Cast(f, e5, RoundMode::CAST_NONE, 4);
         Print(f, 4); // => 1 -448 0.001953125 20",
    );
}

/// The fast path for `float` against a model of each lane, under strides, masks and operands that share memory.
#[test]
fn strided_arithmetic_matches_per_lane_model() {
    let run = KernelFixture::new().run(
        "auto all = NewLocal(4096); static float expected[4096];
         uint32_t seed = 1, mismatch_count = 0;
         auto next_random = [&](uint32_t end) { seed = seed * 1664525 + 1013904223; return (seed >> 8) % end; };
         float* memory = (float*)all.GetPhyAddr();
         for (int round = 0; round < 400; round++) {
             for (int i = 0; i < 4096; i++) memory[i] = expected[i] = next_random(100);
             uint32_t start[3], block[3], step[3], mask = 1 + next_random(64), repeats = 1 + next_random(4);
             for (int i = 0; i < 3; i++) {
                 start[i] = 8 * next_random(round % 2 ? 3 : 200), block[i] = next_random(3), step[i] = next_random(8);
             }
             block[0] = 1 + next_random(4) / 3;
             for (uint32_t repeat = 0; repeat < repeats; repeat++) {
                 auto get_element = [&](int i, int lane) -> float& {
                     return expected[start[i] + 8 * (repeat * step[i] + lane / 8 * block[i]) + lane % 8];
                 };
                 float results[64];
                 for (uint32_t lane = 0; lane < mask; lane++)
                     results[lane] = get_element(1, lane) - get_element(2, lane);
                 for (uint32_t lane = 0; lane < mask; lane++) get_element(0, lane) = results[lane];
             }
             Sub(all[start[0]], all[start[1]], all[start[2]], mask, repeats,
                 {block[0], block[1], block[2], step[0], step[1], step[2]});
             for (int i = 0; i < 4096; i++) mismatch_count += memory[i] != expected[i];
         }
         printf(\"%u\", mismatch_count);",
    );
    assert_eq!(run.report.printed_text, "0");
}
