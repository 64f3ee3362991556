//! Random values and initialisers: their distributions, since the values are not PyTorch's.

use forge::prelude::*;

#[test]
fn each_initialiser_has_pytorchs_mean_spread_and_bound() {
    manual_seed(0);
    // The fan-in is 120 and the fan-out 1800.
    let shape = &[300, 20, 3, 2];
    let (xavier, kaiming) = (2.0 * (2.0 / 1920f64).sqrt(), (2.0 / 120f64).sqrt());
    let layer = 1.0 / (3.0 * 120f64).sqrt();
    let cases = [
        ("rand", Array::rand(shape), 0.5, (1.0 / 12f64).sqrt(), true),
        ("randn", Array::randn(shape), 0.0, 1.0, false),
        ("uniform", init::uniform(shape, -1.0, 5.0), 2.0, 3f64.sqrt(), true),
        ("normal", init::normal(shape, 2.0, 3.0), 2.0, 3.0, false),
        ("xavier_uniform", init::xavier_uniform(shape, 2.0), 0.0, xavier, true),
        ("xavier_normal", init::xavier_normal(shape, 2.0), 0.0, xavier, false),
        ("kaiming_uniform", init::kaiming_uniform(shape), 0.0, kaiming, true),
        ("kaiming_normal", init::kaiming_normal(shape), 0.0, kaiming, false),
        ("Linear's weight", Linear::new(120, 300).weight.value(), 0.0, layer, true),
        ("Conv2d's weight", Conv2d::new(20, 300, [3, 2]).weight.value(), 0.0, layer, true),
        ("grouped weight", Conv2d::new(40, 300, [3, 2]).groups(2).weight.value(), 0.0, layer, true),
        ("Embedding", Embedding::new(300, 120).weight.value(), 0.0, 1.0, false),
    ];
    for (name, values, mean, std, uniform) in cases {
        let z = (values.to(DType::F64) - mean) / std;
        let [mean, std, largest] = [z.mean(), z.std(), z.abs().max()].map(|x| x.item::<f64>());
        assert!(mean.abs() < 0.03 && (std - 1.0).abs() < 0.02, "{name}: {mean} ± {std}");
        assert_eq!(largest < 3f64.sqrt() + 1e-5, uniform, "{name} reaches {largest} deviations");
    }
}

#[test]
fn integers_cover_their_range_and_no_more() {
    let generator = Generator::new(0);
    let dice = generator.randint(-2, 4, &[1000]);
    assert_eq!([dice.min().item::<i64>(), dice.max().item()], [-2, 3]);
    let order = Tensor::new(generator.randperm(100));
    assert_ne!(order.value(), Array::arange(0, 100));
    assert_eq!(order.sort(0, false).0.value(), Array::arange(0, 100));
}

#[test]
fn a_stream_never_repeats_itself_and_continues_from_a_saved_state() {
    let (generator, resumed) = (Generator::new(5), Generator::new(0));
    let first = generator.randint(0, i64::MAX, &[50_000]);
    resumed.set_state(generator.state());
    let second = generator.randint(0, i64::MAX, &[50_000]);
    assert_eq!(resumed.randint(0, i64::MAX, &[50_000]), second);
    let distinct: std::collections::HashSet<i64> =
        Array::cat(&[first, second], 0).to_vec().into_iter().collect();
    assert_eq!(distinct.len(), 100_000);
}

#[test]
fn dropout_scales_its_survivors_and_its_gradient_follows_the_same_mask() {
    let x = Tensor::ones(&[10_000]).with_grad();
    let drop = |x: &Tensor| Dropout::new(0.75).generator(&Generator::new(0)).forward(x);
    let y = drop(&x);
    y.sum().backward();
    assert!(y.eq(0).logical_or(y.eq(4)).all() && (y.mean().item::<f64>() - 1.0).abs() < 0.06);
    assert_eq!(x.grad().unwrap().value(), y.value());
    let inputs = [Tensor::linspace(-1.0, 1.0, 12)];
    assert_eq!(forge::autograd::gradgradcheck(|x| drop(&x[0].sin()), &inputs), Ok(()));
}
