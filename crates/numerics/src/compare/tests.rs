//! Tests of the comparison, with correct outputs and with small errors.

use omni_core::opp::DType;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::array::{HostArray, WILDCARD_BITS, decode_integer};
use crate::encoding::{compute_size_bytes, encode_values, poison_output};
use crate::number_format::NumberFormat;

const BF16_RULE: ComparisonRule = ComparisonRule::Tolerance(1.0 / 128.0);

/// A bfloat16 reference of 200 x 64, and its correctly rounded result.
fn generate_sample(seed: u64, get_scale: impl Fn(usize) -> f64) -> (Vec<f64>, HostArray) {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut expected = HostArray::zeros(DType::Bfloat16, vec![200, 64]);
    for (index, value) in expected.data.iter_mut().enumerate() {
        *value = rng.random_range(-1.0..1.0) * get_scale(index);
    }
    let number_format = NumberFormat::from_dtype(DType::Bfloat16).unwrap();
    (expected.data.iter().map(|value| number_format.round(*value)).collect(), expected)
}

fn get_failure(actual: &[f64], expected: &HostArray, rule: ComparisonRule) -> String {
    let number_format = NumberFormat::from_dtype(expected.dtype).unwrap();
    let mut bytes = vec![0; compute_size_bytes(expected.dtype, actual.len())];
    encode_values(expected.dtype, &Vec::from_iter(actual.iter().map(|value| number_format.round(*value))), &mut bytes);
    OutputComparison::new("y", &bytes, None, expected).unwrap().compare_by_rule(rule).failure.unwrap_or_default()
}

#[test]
fn rounding_passes_and_zeros_fail_at_every_magnitude() {
    for seed in 0..20 {
        let (actual, expected) = generate_sample(seed, |_| 10_f64.powi(seed as i32 - 12));
        assert_eq!(get_failure(&actual, &expected, BF16_RULE), "");
        assert!(get_failure(&vec![0.0; actual.len()], &expected, BF16_RULE).contains("outside the tolerance"));
    }
}

#[test]
fn ten_percent_error_in_small_row_or_column_fails() {
    type IndexPredicate = fn(usize) -> bool;
    for (is_in_line, name) in
        [((|index| index / 64 == 199) as IndexPredicate, "row 199"), (|index| index % 64 == 63, "column 63")]
    {
        let (mut actual, expected) = generate_sample(1, |index| if is_in_line(index) { 0.03 } else { 1.0 });
        (0..actual.len()).filter(|index| is_in_line(*index)).for_each(|index| actual[index] *= 1.1);
        assert!(get_failure(&actual, &expected, BF16_RULE).contains(name));
    }
}

#[test]
fn large_masks_do_not_hide_errors() {
    for (mask, period) in [(1e30, 2), (1e30, 100), (1e9, 10)] {
        let (mut actual, expected) = generate_sample(2, |index| if index % period == 0 { 1.0 } else { mask });
        assert_eq!(get_failure(&actual, &expected, BF16_RULE), "");
        actual[100] += 0.5;
        assert!(get_failure(&actual, &expected, BF16_RULE).contains("y[1, 36]"));
    }
}

#[test]
fn nan_and_infinity_must_match() {
    let is_accepted = |actual: f64, expected: f64, rule| {
        get_failure(&[actual], &HostArray { data: vec![expected], ..HostArray::zeros(DType::Float16, vec![]) }, rule)
            .is_empty()
    };
    let (nan, infinity) = (f64::NAN, f64::INFINITY);
    for rule in [ComparisonRule::Exact, ComparisonRule::WithinOne, ComparisonRule::Tolerance(1e-3)] {
        for (actual, expected) in [(nan, nan), (infinity, infinity), (infinity, 1e6), (65504.0, 1e6)] {
            assert!(is_accepted(actual, expected, rule), "{actual} for {expected}");
        }
        for (actual, expected) in
            [(nan, 1.0), (1.0, nan), (infinity, 1.0), (nan, 1e6), (-infinity, infinity), (0.0, 1e9), (-infinity, 1e12)]
        {
            assert!(!is_accepted(actual, expected, rule), "{actual} for {expected}");
        }
        assert!(is_accepted(7.0, f64::from_bits(WILDCARD_BITS), rule));
    }
    assert!(
        is_accepted(2050.0, 2048.2, ComparisonRule::WithinOne)
            && !is_accepted(2052.0, 2048.2, ComparisonRule::WithinOne)
    );
    assert!(is_accepted(2048.0, 2048.2, ComparisonRule::Exact) && !is_accepted(2050.0, 2048.2, ComparisonRule::Exact));
}

#[test]
fn one_percent_outliers_pass_except_in_scalar_output() {
    let is_accepted = |element_count: usize, outlier_count: usize| {
        let expected = HostArray {
            data: vec![1.0; element_count],
            ..HostArray::zeros(DType::Bfloat16, vec![element_count as i64])
        };
        let actual = Vec::from_iter((0..element_count).map(|index| if index < outlier_count { 1.04 } else { 1.0 }));
        get_failure(&actual, &expected, BF16_RULE).is_empty()
    };
    assert!(is_accepted(1000, 11) && !is_accepted(1000, 12));
    assert!(is_accepted(64, 1) && !is_accepted(1, 1));
}

#[test]
fn unwritten_elements_are_reported_for_every_dtype() {
    for dtype in [DType::Float32, DType::Float16, DType::Float8E5m2, DType::Int64, DType::Int4, DType::Bool] {
        let expected = HostArray { data: vec![1.0; 2100], ..HostArray::zeros(dtype, vec![3, 700]) };
        let mut initial_bytes = vec![0; compute_size_bytes(dtype, 2100)];
        poison_output(&expected, &mut initial_bytes).unwrap();
        let mut final_bytes = initial_bytes.clone();
        encode_values(dtype, &expected.data[..2096], &mut final_bytes[..compute_size_bytes(dtype, 2096)]);
        for rule in [ComparisonRule::Exact, ComparisonRule::WithinOne] {
            let result = OutputComparison::new("y", &final_bytes, Some(&initial_bytes), &expected)
                .unwrap()
                .compare_by_rule(rule);
            assert_eq!(result.failure.unwrap(), "output `y`: 4 of 2100 elements were never written, in y[2, 696:700]");
        }
    }
}

#[test]
fn wide_integer_comparison_checks_every_bit() {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(7);
    for dtype in [DType::Int64, DType::Uint64] {
        let boundaries = [0, 1 << 53, (1 << 53) + 1, i64::MAX as u64, 1 << 63, u64::MAX];
        for bits in boundaries.into_iter().chain((0..50).map(|_| rng.random())) {
            let mut expected = HostArray::zeros(dtype, vec![1]);
            expected.set_integer(0, decode_integer(dtype, bits));
            let is_accepted = |actual: u64, rule| {
                OutputComparison::new("y", &actual.to_le_bytes(), None, &expected)
                    .unwrap()
                    .compare_by_rule(rule)
                    .failure
                    .is_none()
            };
            assert!(is_accepted(bits, ComparisonRule::Exact), "{dtype} {bits}");
            assert!((0..64).all(|bit| !is_accepted(bits ^ (1 << bit), ComparisonRule::Exact)), "{dtype} {bits}");
            assert!(
                is_accepted(bits ^ 1, ComparisonRule::WithinOne) && !is_accepted(bits ^ 2, ComparisonRule::WithinOne),
                "{dtype} {bits}"
            );
        }
    }
}
