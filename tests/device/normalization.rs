//! Normalizations. The rows 1, 3, 1, 3… have a mean of 2 and a variance of 1, and the rows 0, 8, 0, 8… of 4 and 16.

use super::fixture::KernelFixture;

const TWO_ROWS: &str = "auto a = NewFilled({1, 3, 1, 3, 1, 3, 1, 3, 0, 8, 0, 8, 0, 8, 0, 8}, 16), c = NewLocal(16);
    auto gamma = NewFilled({2}, 8), beta = NewFilled({10}, 8), mean = NewLocal(8), spread = NewLocal(8);\n";

fn assert_prints_on_both_socs(body: &str) {
    let source = format!("{TWO_ROWS}{body}");
    let failures =
        ["ascend910b", "ascend950"].map(|soc| KernelFixture::from_soc(soc).collect_failures(&source)).concat();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn row_normalizations_match_expected_values() {
    assert_prints_on_both_socs(
        "RmsNorm(c, a, gamma, 4.0f, RmsNormTiling{1, 2, 8, 8}); Print(c, 2, 1, 8);           // => 2 2.666667
         LayerNorm(c, mean, spread, a, gamma, beta, 0.0f, LayerNormTiling{2, 1, 8, 8});
         Print(c, 2, 7); Print(mean, 2); Print(spread, 2);                                     // => 12 8
                                                                                            // => 2 4
                                                                                            // => 1 16
         Normalize<float, float, false, NLCFG_NOBETA>(c, beta, mean, spread, a, gamma, beta, 48.0f, {2, 8, 8});
         Print(c, 1, 9); Print(beta, 1, 1);                                                   // => 1
                                                                                            // => 0.125
         LayerNorm(c, mean, spread, a, gamma, gamma, 0.0f, {2, 4, 8}, {}); Print(spread, 2); // => 1 0.25
         DeepNormTiling deep; deep.bLength = 2, deep.sLength = 1, deep.hLength = deep.originalHLength = 8;
         DeepNorm(c, mean, spread, a, a, gamma, NewFilled({3}), 2.0f, 0.0f, deep); Print(c, 1);     // => -1
         Print(spread, 2);                                                                   // => 9 144",
    );
}

#[test]
fn group_and_batch_norm_match_expected_values() {
    assert_prints_on_both_socs(
        "GroupNorm(c, mean, spread, a, NewFilled({1, 0}), beta, 6.5f, GroupNormTiling{1, 2, 8, 1, 2, 8});
         Print(c, 2, 0, 8); Print(mean, 1); Print(spread, 1);                                  // => 9.5 10
                                                                                            // => 3
                                                                                            // => 9.5
         BatchNorm(c, mean, spread, a, NewFilled({1, 2}), beta, 0.0f, BatchNormTiling{2, 8});
         Print(c, 2, 0, 8); Print(spread, 2);                                                 // => 11 8
                                                                                            // => 0.25 6.25",
    );
}

/// CANN's implementation includes the padding, so a kernel whose rows are padded gets a variance that is too large.
#[test]
fn layer_norm_includes_padding_on_ascend910b() {
    KernelFixture::new().assert_prints(
        "auto c = NewLocal(8), mean = NewLocal(8), variance = NewLocal(8), a = NewFilled({1, 3, 1, 3, 0, 0, 0, 0});
         LayerNorm(c, mean, variance, a, a, a, 0.0f, LayerNormTiling{1, 1, 8, 4}); Print(variance, 1); // => 5",
    );
}

#[test]
fn normalization_gradients_match_expected_values() {
    assert_prints_on_both_socs(
        "auto gradient = NewFilled({1, 0, 0, 0, 0, 0, 0, 0}), normalised = NewLocal(16);
         LayerNormGrad(c, normalised, gradient, a, NewFilled({1, 16}), NewFilled({2, 4}), gamma, 0.0f, {0, 2, 1, 8, 8});
         Print(c, 3); Print(c, 1, 8); Print(normalised, 2, 7);                                 // => 1.5 0 -0.5
                                                                                            // => 0.375
                                                                                            // => 1 -1
         LayerNormGradBeta(mean, spread, normalised, gradient, {0, 2, 1, 8, 8});
         Print(mean, 2); Print(spread, 2);                                                    // => -2 0
                                                                                            // => 2 0",
    );
}

#[test]
fn welford_computes_mean_and_variance() {
    assert_prints_on_both_socs(
        "auto means = NewFilled({0}, 8), squares = NewFilled({0}, 8);
         WelfordUpdate(means, squares, means, squares, a, {1, 8, 8, 1.0f});
         WelfordUpdate(means, squares, means, squares, a[8], {1, 8, 8, 0.5f}); Print(squares, 2); // => 0.5 12.5
         WelfordFinalize(mean, spread, means, squares, {2, 8, 2, 8, 0, 0, 1 / 8.0f, 1 / 16.0f});
         Print(mean, 1); Print(spread, 1);                                                    // => 3
                                                                                            // => 9.5
         WelfordFinalize(mean, spread, means, squares, {2, 8, 9, 1, 1, 7, 0, 1 / 16.0f}); Print(mean, 1); // => 1.75
         WelfordFinalize(mean, spread, means, squares, NewFilled<int32_t>({3, 1}), {2, 8, 0, 0, 0, 0, 0, 1 / 16.0f});
         Print(mean, 1);                                                                     // => 1.75",
    );
}
