//! Training runs: resuming exactly, refusing another run's files, and losing nothing.

use std::fs;
use std::path::Path;

use forge::optim::Stateful;
use forge::prelude::*;
use forge::program::Files;
use forge::train::{Run, RunError, predict, train_epoch};
use forge::{checkpoint, dict};

fn points(seed: u64) -> TensorDataset {
    let points = Generator::new(seed).randn(&[12, 2]);
    TensorDataset::new(points.clone(), points.sum_dim(1, false).gt(0.0).to(DType::I64))
}

fn network(seed: u64) -> Sequential {
    manual_seed(seed);
    sequential![Linear::new(2, 4), BatchNorm1d::new(4), Dropout::new(0.3), Linear::new(4, 2)]
}

/// A run of four epochs that keeps its files in `folder`.
fn run_in(folder: &Path) -> Run {
    let run = Run::new(4).state(folder.join("run.pt")).log(folder.join("run.csv"));
    run.checkpoint(folder.join("weights.pt"))
}

/// Trains with shuffling, dropout, momentum and two schedulers, from the weights of `seed`.
fn train(mut run: Run, seed: u64, lr: f64) -> Result<StateDict, RunError> {
    let (model, loader) = (network(seed), DataLoader::new(points(0), 4).shuffle(true));
    let mut optimizer = SGD::new(model.parameters()).lr(lr).momentum(0.9);
    let mut schedules =
        (LinearLR::new(&mut optimizer, 0.5, 1.0, 3), StepLR::new(&mut optimizer, 3, 0.5));
    for epoch in run.resume(&model, &mut optimizer, &mut schedules)? {
        let loss = train_epoch(&model, &mut optimizer, epoch.progress(&loader));
        schedules.0.step(&mut optimizer);
        schedules.1.step(&mut optimizer);
        run.record(epoch, &[("train loss", loss), ("=rate, \"now\"", optimizer.lrs()[0])])?;
        run.keep(epoch, &model, &optimizer, &schedules)?;
    }
    run.save(model.state_dict())?;
    Ok(model.state_dict())
}

fn read(folder: &Path, name: &str) -> Vec<u8> {
    fs::read(folder.join(name)).unwrap()
}

#[track_caller]
fn assert_says<T>(result: Result<T, impl ToString>, words: &str) {
    let message = result.err().expect("it should be refused").to_string();
    assert!(message.contains(words), "expected {words:?} in: {message}");
}

#[test]
fn a_resumed_run_writes_the_same_files_as_an_unbroken_one() {
    let (unbroken, broken) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    train(run_in(unbroken.path()), 1, 0.1).unwrap();
    train(run_in(broken.path()).stop_after(2), 1, 0.1).unwrap();
    assert_ne!(read(broken.path(), "weights.pt"), read(unbroken.path(), "weights.pt"));
    // A run that was killed between its log and its state has a row too many.
    let log = [read(broken.path(), "run.csv"), b"3,9,9\n".to_vec()].concat();
    fs::write(broken.path().join("run.csv"), log).unwrap();

    train(run_in(broken.path()), 2, 0.1).unwrap();
    for name in ["weights.pt", "run.pt", "run.csv"] {
        assert!(read(broken.path(), name) == read(unbroken.path(), name), "{name} differs");
    }
}

#[test]
fn other_settings_and_other_data_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let run = |lr: f64, size: usize, data: u64| {
        let settings = dict! { "--lr" => lr, "size" => size };
        train(run_in(folder.path()).settings(settings).dataset(&points(data)), 1, lr)
    };
    run(0.1, 4, 0).unwrap();
    let saved = read(folder.path(), "run.pt");
    assert_says(run(0.2, 5, 0), "that run has --lr 0.1, not 0.2, and size 4, not 5;");
    assert_says(run(0.1, 4, 1), "that run has other data;");
    assert!(read(folder.path(), "run.pt") == saved);
    run(0.1, 4, 0).unwrap();
}

/// Files hold the checksum, so a change to how it is made would refuse every stored run.
#[test]
fn the_checksum_of_data_is_stable_and_sees_boundaries() {
    let checksum = |data: forge::state::Value| {
        let mut run = Run::new(1).data(data);
        let epoch = run.start().unwrap().next().unwrap();
        run.snapshot(epoch, dict! {}).unwrap().get::<i64>("data_checksum").unwrap()
    };
    // zlib.crc32 of the length, as eight bytes, and then the text.
    assert_eq!(checksum("abc".into()), 939_544_381);
    assert_ne!(checksum(vec!["ab", "c"].into()), checksum(vec!["a", "bc"].into()));
    assert_ne!(checksum(Array::zeros(&[2, 3]).into()), checksum(Array::zeros(&[3, 2]).into()));
}

#[test]
fn a_run_that_diverges_replaces_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("weights.pt");
    fs::write(&path, "good").unwrap();
    assert_says(train(run_in(folder.path()), 1, 1e38), "at epoch 1/4: lower the learning rate");
    assert!(!folder.path().join("run.pt").exists());

    let run = Run::new(1).checkpoint(&path);
    for ruined in [f32::NAN, f32::INFINITY] {
        let weights = dict! { "bias" => Array::from(vec![1.0, ruined]) };
        assert_says(run.save(weights), "`bias` is no longer finite");
    }
    assert_eq!(read(folder.path(), "weights.pt"), b"good");
    run.save(dict! { "mask" => Array::from(vec![0.0, f32::NEG_INFINITY]) }).unwrap();
}

#[test]
fn a_log_that_is_not_the_runs_own_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    train(run_in(folder.path()).stop_after(1), 1, 0.1).unwrap();
    fs::write(folder.path().join("run.csv"), "epoch;train loss\n1;0,5\n").unwrap();
    assert_says(train(run_in(folder.path()), 1, 0.1), "run.csv: line 1");

    fs::write(folder.path().join("run.csv"), "\u{feff}epoch,mine\r\n\r\n1,0.5\r\n").unwrap();
    train(run_in(folder.path()), 1, 0.1).unwrap();
    let log = String::from_utf8(read(folder.path(), "run.csv")).unwrap();
    assert_eq!(log.lines().nth(1), Some("1,0.5,,"));
}

#[test]
fn a_run_of_other_parts_counts_steps() {
    let folder = tempfile::tempdir().unwrap();
    let visit = |stop_after: Option<usize>| {
        let mut run = Run::steps(7, 3).state(folder.path().join("run.pt")).stop_after(stop_after);
        let (mut sum, mut labels) = (0, Vec::new());
        let stretches = run.resume_with(|saved| {
            sum = saved.get("sum")?;
            Ok(())
        });
        for stretch in stretches.unwrap() {
            sum += stretch.steps().sum::<usize>();
            labels.push(stretch.to_string());
            run.keep_with(stretch, || dict! { "sum" => sum }).unwrap();
        }
        (sum, labels.join(", "))
    };
    assert_eq!(visit(Some(3)), (3, "step 3/7".into()));
    assert_eq!(visit(None), (21, "step 6/7, step 7/7".into()));
    assert_eq!(visit(None), (21, "".into()));
}

#[test]
fn a_run_that_could_not_resume_is_refused_before_it_starts() {
    struct Forgetful;
    impl Optimizer for Forgetful {
        fn step(&mut self) {}
        fn zero_grad(&mut self) {}
        fn lrs(&self) -> Vec<f64> {
            Vec::new()
        }
        fn set_lrs(&mut self, _: &[f64]) {}
    }
    let (folder, model) = (tempfile::tempdir().unwrap(), network(0));
    assert_says(run_in(folder.path()).resume(&model, &mut Forgetful, &mut ()), "`state_dict`");
    assert_eq!(Run::new(2).resume(&model, &mut Forgetful, &mut ()).unwrap().count(), 2);

    let mut optimizer = SGD::new(model.parameters());
    let mut resume = |name: &str, schedule: &mut dyn Stateful| {
        Run::new(4).state(folder.path().join(name)).resume(&model, &mut optimizer, schedule)
    };
    assert_says(resume("run.safetensors", &mut ()), "holds only weights");
    train(run_in(folder.path()).stop_after(1), 1, 0.1).unwrap();
    assert_says(resume("run.pt", &mut ()), "this run has no scheduler");
    assert_says(resume("weights.pt", &mut ()), "`epoch` is missing");
    assert!(checkpoint::load(folder.path().join("weights.pt")).is_ok());
}

#[test]
fn anomaly_detection_lasts_as_long_as_the_loop() {
    let make_nan = || std::panic::catch_unwind(|| drop(Tensor::new([-1.0f32]).sqrt()));
    let epochs = Run::new(1).detect_anomaly(true).start().unwrap();
    assert!(make_nan().is_err());
    drop(epochs);
    assert!(make_nan().is_ok());
}

#[test]
fn the_report_charts_every_figure_but_the_time() {
    let folder = tempfile::tempdir().unwrap();
    let mut run = Run::new(1).report(folder.path().join("run.html"));
    for epoch in run.start().unwrap() {
        run.record(epoch, &[("a loss", 1.0), ("b loss", 2.0), ("<reward>", 3.0), ("seconds", 4.0)])
            .unwrap();
    }
    run.write_report("Title", |page| page.text("Mine", "")).unwrap();
    let page = String::from_utf8(read(folder.path(), "run.html")).unwrap();
    let headings = page.split("<h2>").skip(1).filter_map(|rest| rest.split('<').next());
    assert_eq!(Vec::from_iter(headings), ["Loss", "&#60;reward&#62;", "Mine"]);
}

#[test]
fn predictions_in_batches_are_those_of_the_whole() {
    let (model, data) = (network(0), points(0));
    let (outputs, labels) = predict(model.eval(), &DataLoader::new(data.clone(), 5));
    let whole = model.forward(&data.inputs().clone().into());
    assert!((&outputs - whole).abs().max().item::<f64>() < 1e-6 && !outputs.requires_grad());
    assert_eq!(&labels.value(), data.labels());
}

#[test]
fn no_spelling_of_an_input_or_an_output_gets_past_the_guard() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at("data")).unwrap();
    fs::write(at("data/in.txt"), "input").unwrap();
    fs::hard_link(at("data/in.txt"), at("hard.txt")).unwrap();
    let mut same = vec![
        ("data/in.txt", "data/./in.txt"),
        ("data/in.txt", "hard.txt"),
        ("new.txt", "data/../new.txt"),
    ];
    #[cfg(unix)]
    {
        for (link, target) in [("link", "data"), ("soft.txt", "data/in.txt"), ("to_new", "new.txt")]
        {
            std::os::unix::fs::symlink(target, at(link)).unwrap();
        }
        same.extend([("data/in.txt", "soft.txt"), ("data/x", "link/x"), ("new.txt", "to_new")]);
    }
    for (a, b) in same.iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
        for first in [Files::new().input("A", at(a)), Files::new().output("A", at(a))] {
            assert_says(first.output("B", at(b)).check(), "A and B must be different files");
        }
    }

    let beside_data =
        |name: &str| Files::new().input("A", at("data")).output("B", at(name)).check();
    assert_says(beside_data("data/in.txt"), "must be different files");
    assert_says(beside_data("data"), "it is a folder");
    assert_says(beside_data("missing/out.txt"), "cannot write");
    beside_data("data/out.txt").unwrap();
    assert_eq!(fs::read_dir(at("data")).unwrap().count(), 1);
}
