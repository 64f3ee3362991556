//! The code of the book's guide to the library. Run it with `cargo run --example tour`.

use forge::autograd::{Backward, Keep, grad, gradgradcheck};
use forge::data::random_split;
use forge::models::ResNet;
use forge::nn::Recompute;
use forge::prelude::*;
use forge::train::evaluate;

fn main() -> anyhow::Result<()> {
    tensors();
    writes();
    gradients();
    own_op()?;
    let model = training();
    saving(&model)?;
    fine_tuning(model);
    surgery()?;
    grad_cam()
}

fn tensors() {
    // ANCHOR: tensors
    let x = Tensor::arange(0.0, 6.0).reshape(&[2, -1]); // [2, 3]
    let centred = &x - x.mean_dim(0, true); // [2, 3] - [1, 3]
    let products = centred.matmul(&x.t()); // [2, 2]
    assert_eq!(products.to_string(), "[[ -4.5 -18. ]\n [  4.5  18. ]]");

    let last_two = x.slice(1, -2..); // x[:, -2:]
    let large = last_two.masked_select(&last_two.gt(1.5));
    assert_eq!(large.to_vec::<f32>(), [2.0, 4.0, 5.0]);
    assert_eq!(x.argmax().item::<i64>(), 5);
    // ANCHOR_END: tensors
}

fn writes() {
    // ANCHOR: writes
    let x = Tensor::zeros(&[2, 2]);
    let (same, row) = (x.clone(), x.select(0, 0));
    x.slice_assign(0, ..1, 7); // x[:1] = 7
    assert_eq!(same.to_vec::<f32>(), [7.0, 7.0, 0.0, 0.0]);
    assert_eq!(row.to_vec::<f32>(), [0.0, 0.0]);
    // ANCHOR_END: writes
}

fn gradients() {
    // ANCHOR: backward
    let w = Tensor::new([1.0f32, -2.0]).with_grad();
    w.square().sum().backward();
    let slope = w.grad().unwrap();
    no_grad(|| w.sub_(0.25 * slope));
    assert_eq!(w.to_vec::<f32>(), [0.5, -1.0]);
    // ANCHOR_END: backward

    // ANCHOR: second
    let slope = grad(&w.pow(3).sum(), &[&w]).remove(0); // 3 w²
    let curvature = grad(&slope.sum(), &[&w]).remove(0); // 6 w
    assert_eq!(curvature.to_vec::<f32>(), [3.0, -6.0]);
    // ANCHOR_END: second
}

fn own_op() -> anyhow::Result<()> {
    // ANCHOR: op
    fn sinh(x: &Tensor) -> Tensor {
        let y = (x.value().exp() - (-x.value()).exp()) / 2;
        // dy/dx = √(1 + y²)
        Tensor::from_op("sinh", y, [x], Keep::Output, |grad, ctx| {
            [grad * (ctx.output().square() + 1).sqrt()]
        })
    }

    gradgradcheck(|x| sinh(&x[0]), &[Tensor::randn(&[2, 3])])?;
    // ANCHOR_END: op
    Ok(())
}

// ANCHOR: module
struct Net {
    mode: Mode,
    body: Sequential,
    head: Linear,
    temperature: f64,
}

module!(Net { body, head; skip temperature });

impl Net {
    fn new(classes: usize) -> Net {
        Net {
            mode: Mode::default(),
            body: sequential![Linear::new(2, 32), BatchNorm1d::new(32), ReLU::new()],
            head: Linear::new(32, classes),
            temperature: 0.5,
        }
    }
}

impl Forward for Net {
    fn forward(&self, x: &Tensor) -> Tensor {
        self.head.forward(&self.body.forward(x)) / self.temperature
    }
}
// ANCHOR_END: module

fn training() -> Net {
    // ANCHOR: data
    manual_seed(0);
    let points = Array::randn(&[1000, 2]);
    let inside = points.square().sum_dim(1, false).lt(1.4).to(DType::I64);
    let all = TensorDataset::new(points, inside);
    let [train, test] = random_split(all, [800, 200], &Generator::new(0));
    let loader = DataLoader::new(train, 32).shuffle(true);
    // ANCHOR_END: data

    // ANCHOR: training
    let (model, epochs) = (Net::new(2), 20);
    let mut optimizer = AdamW::new(model.parameters()).lr(0.02);
    let mut schedule = CosineAnnealingLR::new(&mut optimizer, epochs, 0.0);
    let criterion = CrossEntropyLoss::new().label_smoothing(0.05);
    for _ in 0..epochs {
        for (x, y) in &loader {
            model.zero_grad();
            criterion.forward(&model.forward(&x), &y).backward();
            clip_grad_norm(&model.parameters(), 1.0);
            optimizer.step();
        }
        schedule.step(&mut optimizer);
    }
    let metrics = evaluate(&model, &DataLoader::new(test, 100));
    println!("{}\n{metrics}", model.summary());
    // ANCHOR_END: training
    assert!(metrics.accuracy > 0.9);
    model
}

fn saving(model: &Net) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    // ANCHOR: saving
    let path = folder.path().join("circle.pt");
    forge::save(model.state_dict(), &path)?;

    let copy = Net::new(2);
    copy.load_state_dict(&forge::load_state_dict(&path)?)?;
    let logits = no_grad(|| copy.eval().forward(&Tensor::new([[0.1f32, 0.2], [2.0, -1.0]])));
    assert_eq!(logits.argmax_dim(1, false).to_vec::<i64>(), [1, 0]);
    // ANCHOR_END: saving
    Ok(())
}

fn fine_tuning(mut model: Net) {
    // ANCHOR: fine_tuning
    model.head = Linear::new(32, 5);
    model.body.set_requires_grad(false);
    let mut optimizer = SGD::new(model.head.parameters()).lr(0.1).momentum(0.9);

    // Later, the body joins in at a lower rate.
    model.body.set_requires_grad(true);
    optimizer.add_param_group(model.body.parameters()).lr = 0.001;
    assert_eq!(optimizer.lrs(), [0.1, 0.001]);
    // ANCHOR_END: fine_tuning
}

fn surgery() -> anyhow::Result<()> {
    // ANCHOR: surgery
    let mut model = ResNet::new([1, 1, 1, 2], [8, 8, 16, 16], 10);
    model.get_submodule("layer4")?.set_requires_grad(false);
    model.set_submodule("conv1", Conv2d::new(1, 64, 7).stride(2).padding(3).without_bias())?;

    let teacher = model.deep_copy()?;
    assert!(!teacher.fc.weight.is_same(&model.fc.weight));
    // ANCHOR_END: surgery

    // ANCHOR: recompute
    let stage: &mut Sequential = model.get_submodule_mut("layer1")?.downcast_mut().unwrap();
    let block = stage.remove(0);
    stage.insert(0, Recompute::new(block));
    model.load_state_dict(&teacher.state_dict())?; // the names are as before
    model.forward(&Tensor::randn(&[2, 1, 8, 8])).sum().backward();
    // ANCHOR_END: recompute
    Ok(())
}

fn grad_cam() -> anyhow::Result<()> {
    let model = ResNet::new([1; 4], [8; 4], 10);
    let (image, class) = (Tensor::rand(&[1, 3, 64, 32]), 3);
    // ANCHOR: grad_cam
    let (sender, outputs) = std::sync::mpsc::channel();
    let hook = model.get_submodule("layer4")?.register_forward_hook(Box::new(move |output| {
        sender.send(output.clone()).unwrap();
        None
    }))?;
    let score = model.eval().forward(&image).select(1, class);
    hook.remove();

    let maps = outputs.recv()?; // [1, channels, height / 32, width / 32]
    let slopes = Backward::of(&score).grad(&[&maps]).remove(0);
    let heat = (slopes.mean_dim([2, 3], true) * maps).sum_dim(1, false).relu();
    assert_eq!(heat.shape(), [1, 2, 1]);
    // ANCHOR_END: grad_cam
    Ok(())
}

#[test]
fn the_tour_does_what_the_book_says() -> anyhow::Result<()> {
    main()
}
