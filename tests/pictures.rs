//! Pictures, reports and logs, and the two other ways to watch a program: anomalies and profiles.

use std::panic::{AssertUnwindSafe, catch_unwind};

use forge::autograd::{Phase, Profile, detect_anomaly};
use forge::prelude::*;
use forge::viz::{self, Graph, History, Picture, Report};

const HOSTILE: &str = "<script>\"a\" & 'b'\\\u{1}</script>";

/// The text of each `<text>` element, in order.
fn texts(picture: &Picture) -> Vec<String> {
    let svg = picture.to_string();
    let inner = |line: &str| Some(line.strip_suffix("</text>")?.split_once('>')?.1.to_string());
    svg.lines().filter_map(inner).collect()
}

fn attribute(element: &str, name: &str) -> f64 {
    let (_, rest) = element.split_once(&format!(" {name}=\"")).unwrap();
    rest.split('"').next().unwrap().parse().unwrap()
}

/// The label of each box in a graph, and its arrows as pairs of positions.
fn boxes_and_arrows(graph: &Graph) -> (Vec<String>, Vec<(usize, usize)>) {
    let dot = graph.to_dot();
    let label = |line: &str| {
        let (label, _) = line.split_once("label=\"")?.1.split_once("\\l\", fill")?;
        Some(label.replace("\\l", " | ").split_whitespace().collect::<Vec<_>>().join(" "))
    };
    let arrow = |line: &str| {
        let (from, to) = line.trim_matches([' ', 'n', ';']).split_once(" -> n")?;
        Some((from.parse().ok()?, to.parse().ok()?))
    };
    (dot.lines().filter_map(label).collect(), dot.lines().filter_map(arrow).collect())
}

fn titles(graph: &Graph) -> Vec<String> {
    boxes_and_arrows(graph).0.iter().map(|label| label.split(' ').next().unwrap().into()).collect()
}

#[test]
fn a_graph_shows_values_and_interior_gradients_and_changes_nothing() {
    let (a, b) = (Tensor::scalar(3.0).with_grad(), Tensor::new([1.0, -2.0]));
    let mut result = None;
    let graph = Graph::trace(|| {
        let _unused = a.exp();
        result.insert((&a * &a * &b).sum()).clone()
    });
    let (boxes, arrows) = boxes_and_arrows(&graph.name(&a, "a").with_gradients());
    let expected = [
        "a | value 3 | grad -6",
        "mul | value 9 | grad -1",
        "input [2] | value [1, -2]",
        "mul [2] | value [9, -18] | grad [1, 1]",
        "sum | value -9 | grad 1",
    ];
    assert_eq!(boxes, expected);
    assert_eq!(arrows, [(0, 1), (0, 1), (1, 3), (2, 3), (3, 4)]);
    assert!(a.grad().is_none());
    result.unwrap().backward();
    assert_eq!(a.grad().unwrap().item::<f64>(), -6.0);
}

#[test]
fn a_graph_shows_each_value_that_a_tensor_had() {
    let (w, x) = (Tensor::scalar(2.0).with_grad(), Tensor::scalar(5.0));
    let graph = Graph::trace(|| {
        let mut y = &w * &x;
        x.fill_(7.0);
        y += &x;
        y
    });
    let (boxes, _) = boxes_and_arrows(&graph.name(&x, "x").with_gradients());
    for expected in ["x | value 5", "x | value 7", "mul | value 10 | grad 1"] {
        assert!(boxes.contains(&expected.into()), "no {expected:?} in {boxes:?}");
    }
    assert_eq!(boxes.last().unwrap(), "assign | value 17 | grad 1");
}

#[test]
fn a_graph_may_be_one_tensor_and_hold_any_values() {
    let odd = Tensor::new([1.0, f64::NAN, 4.0, f64::NEG_INFINITY, -0.5]);
    let graph = Graph::trace(|| odd.clone()).with_gradients();
    assert_eq!(boxes_and_arrows(&graph).0, ["input [5] | value -0.5 … 4, -inf, NaN"]);
    let empty = Graph::trace(|| Tensor::zeros(&[2, 0]).exp()).max_boxes(0);
    assert!(texts(&empty.to_svg()).contains(&"[2, 0]".into()));
}

#[test]
fn a_large_graph_folds_its_innermost_modules_first() {
    let block = || sequential![Linear::new(3, 3), Tanh::new(), Linear::new(3, 3)];
    let (model, x) = (sequential![block(), ReLU::new(), block()], Tensor::ones(&[2, 3]));
    let within = |most| Graph::trace(|| model.forward(&x)).module(&model).max_boxes(most);
    assert!(titles(&within(40)).contains(&"2.0.weight".into()));
    assert_eq!(titles(&within(8)), ["input", "0.0", "tanh", "0.2", "relu", "2.0", "tanh", "2.2"]);
    let (boxes, arrows) = boxes_and_arrows(&within(7));
    assert!(boxes[3].starts_with("2 [2, 3] | Sequential, 24 parameters"), "{boxes:?}");
    assert_eq!(arrows, [(0, 1), (1, 2), (2, 3)]);
    assert!(boxes_and_arrows(&within(2)).0[0].starts_with("8 earlier ops"));
}

#[test]
fn a_folded_module_hides_the_constants_that_it_makes() {
    let model = sequential![sequential![Linear::new(3, 3), Dropout::new(0.5), Linear::new(3, 3)]];
    let graph = Graph::trace(|| model.forward(&Tensor::ones(&[2, 3]))).module(&model).max_boxes(3);
    assert_eq!(titles(&graph), ["input", "0"]);
}

#[test]
fn a_very_deep_graph_keeps_its_end() {
    let x = Tensor::scalar(1.0).with_grad();
    let graph = Graph::trace(|| (0..100_000).fold(x.clone(), |y, _| -y)).with_gradients();
    let texts = texts(&graph.to_svg());
    assert_eq!(texts[0], "99961 earlier ops");
    assert_eq!(texts.iter().filter(|text| *text == "neg").count(), 39);
}

#[test]
fn the_boxes_of_random_graphs_do_not_overlap_or_leave_the_picture() {
    for seed in 0..30 {
        let picks = Generator::new(seed).randint(0, 1000, &[40]).to_vec::<i64>();
        let graph = Graph::trace(|| {
            let mut pool = vec![Tensor::ones(&[2]), Tensor::ones(&[3, 2]), Tensor::scalar(0.5f32)];
            for pair in picks.chunks(2) {
                let [a, b] = [0, 1].map(|i| &pool[pair[i] as usize % pool.len()]);
                pool.push(a + b);
            }
            pool.into_iter().reduce(|a, b| a - b).unwrap()
        });
        let svg = graph.max_boxes(100).to_svg().to_string();
        let edges = |rect: &str| {
            let [x, y, width, height] = ["x", "y", "width", "height"].map(|a| attribute(rect, a));
            [x, y, x + width, y + height]
        };
        let boxes: Vec<_> = svg.lines().filter(|l| l.contains("rx=\"7\"")).map(edges).collect();
        assert_eq!(boxes.len(), 45);
        for (i, a) in boxes.iter().enumerate() {
            assert!(a[0] >= 0.0 && a[2] < attribute(&svg, "width"), "seed {seed}");
            assert!(a[1] >= 0.0 && a[3] < attribute(&svg, "height"), "seed {seed}");
            let is_apart = |b: &[f64; 4]| a[2] < b[0] || b[2] < a[0] || a[3] < b[1] || b[3] < a[1];
            assert!(boxes[..i].iter().all(is_apart), "seed {seed}");
        }
    }
}

#[test]
fn a_graph_is_saved_in_the_format_that_its_name_asks_for() {
    let (folder, graph) = (tempfile::tempdir().unwrap(), Graph::trace(|| Tensor::ones(&[1]).exp()));
    for (name, start) in [("a b.svg", "<svg"), ("a.DOT", "digraph"), ("a.gv", "digraph")] {
        graph.save(folder.path().join(name)).unwrap();
        assert!(std::fs::read_to_string(folder.path().join(name)).unwrap().starts_with(start));
    }
    assert!(graph.save(folder.path().join("missing/a.svg")).is_err());
}

#[test]
fn the_text_of_users_stays_text() {
    let x = Tensor::ones(&[1, 1, 2, 2]);
    let graph = Graph::trace(|| x.exp()).name(&x, HOSTILE);
    assert!(graph.to_dot().contains(r#"<script>\"a\" &amp; 'b'\\ </script>"#));

    let mut history = History::new(HOSTILE);
    history.record(1, &[(HOSTILE, 1.0), ("=1+1", 2.0), ("a,b", 3.0)]);
    assert!(history.to_csv().ends_with("</script>\",'=1+1,\"a,b\"\n1,1,2,3\n"));
    assert!(history.to_csv().starts_with("\"<script>\"\"a\"\""));

    let (logits, labels) = (Tensor::from_vec(vec![0.0, 1.0], &[1, 2]), Tensor::new([0i64]));
    let pictures = [
        graph.to_svg(),
        viz::curves(&history, &[HOSTILE]),
        viz::confusion_matrix(&logits, &labels, &[HOSTILE; 2]),
        viz::worst_mistakes(&x, &logits, &labels, &[HOSTILE; 2], 1),
        viz::attention_maps(&Tensor::ones(&[1, 1, 1]), &[HOSTILE], &[HOSTILE]),
    ];
    for picture in &pictures {
        assert!(picture.to_string().contains("&#60;script&#62;&#34;a&#34;"));
        let html = Report::new(HOSTILE).picture(HOSTILE, HOSTILE, picture).text(HOSTILE, HOSTILE);
        assert!(["<script", "\"a\"", "\u{1}"].iter().all(|raw| !html.to_html().contains(raw)));
    }
}

#[test]
fn a_curve_passes_through_its_values_and_breaks_at_a_nan() {
    let mut history = History::new("epoch");
    for (epoch, loss) in [(1, 0.4), (2, 0.3), (3, f64::NAN), (5, 0.0)] {
        history.record(epoch, &[("loss", loss)]);
    }
    let picture = viz::curves(&history, &["loss"]);
    assert_eq!(texts(&picture).join(" "), "0 0.1 0.2 0.3 0.4 1 2 3 4 5 epoch loss");
    let svg = picture.to_string();
    let dots = svg.lines().filter(|line| line.starts_with("<circle"));
    let dots: Vec<_> = dots.map(|dot| [attribute(dot, "cx"), attribute(dot, "cy")]).collect();
    for axis in [0, 1] {
        let [first, second, last] = [0, 1, 2].map(|i| dots[i][axis]);
        assert!(first < last && ((second - first) / (last - first) - 0.25).abs() < 0.01);
    }
    assert_eq!(svg.matches("stroke-width=\"2\"").count(), 2);
}

#[test]
fn curves_can_be_drawn_of_any_values() {
    let cases: [&[f64]; 7] =
        [&[], &[0.0], &[1.0, 1.0], &[f64::NAN], &[f64::MIN, f64::MAX], &[0.0, 1e-320], &[-3.0]];
    for values in cases {
        let mut history = History::new("step");
        values.iter().enumerate().for_each(|(step, &x)| history.record(step, &[("x", x)]));
        let svg = viz::curves(&history, &["x", "unknown"]).to_string();
        assert!(!svg.contains("NaN") && !svg.contains("inf") && svg.len() < 4000, "{values:?}");
    }
}

#[test]
fn a_classifiers_mistakes_are_counted_and_ranked() {
    let odds: [[f64; 2]; 5] = [[1.0, 3.0], [5.0, 1.0], [1.0, 9.0], [3.0, 2.0], [1.0, 4.0]];
    let logits = Tensor::from_vec(odds.concat(), &[5, 2]).log();
    let (labels, classes) = (Tensor::new([0i64, 0, 0, 1, 0]), ["cat", "dog"]);
    let matrix = texts(&viz::confusion_matrix(&logits, &labels, &classes));
    assert_eq!(matrix[6..], ["1", "3", "1"]);
    let worst = viz::worst_mistakes(&Tensor::rand(&[5, 3, 4, 2]), &logits, &labels, &classes, 2);
    assert_eq!(texts(&worst), ["label cat", "said dog 90%", "label cat", "said dog 80%"]);
}

#[test]
fn filters_and_attention_maps_put_each_value_in_its_place() {
    let weight = Tensor::from_vec(vec![0.0, 0.0, 1.0, -1.0, 0.0, 0.0], &[1, 1, 2, 3]);
    let svg = viz::filters(&weight).to_string();
    assert!(svg.contains(r##""#1d4ed8" d="M2 0h1""##) && svg.contains(r##""#dc3c14" d="M0 1h1""##));
    let map = viz::attention_maps(&weight.select(0, 0).relu(), &["q", "\n"], &["a", " ", "c"]);
    assert!(map.to_string().contains(r#"d="M2 0h1""#));
    assert_eq!(texts(&map), ["q", "↵", "a", "·", "c", "head 0"]);
}

#[test]
#[should_panic(expected = "the label 2 is not one of the 2 classes")]
fn a_label_outside_the_classes_is_named() {
    viz::confusion_matrix(&Tensor::ones(&[1, 2]), &Tensor::new([2i64]), &["a", "b"]);
}

fn anomaly_in<R>(body: impl FnOnce() -> R) -> String {
    let panic = catch_unwind(AssertUnwindSafe(|| drop(detect_anomaly(body)))).unwrap_err();
    *panic.downcast().unwrap()
}

/// Checks the report on `body`, in which `@` stands for a place on `line` of this file.
#[track_caller]
fn assert_anomaly<R>(line: u32, expected: &str, body: impl FnOnce() -> R) {
    let (message, (start, end)) = (anomaly_in(body), expected.split_once('@').unwrap());
    let start = format!("anomaly: {start}{}:{line}:", file!());
    assert!(message.starts_with(&start) && message.ends_with(end), "{message}, not {start}…{end}");
}

#[test]
fn an_anomaly_names_the_op_and_the_line() {
    let x = Tensor::new([0.0, -1.0]).with_grad();
    assert_anomaly(line!(), "sqrt, called at @, gave a NaN", || x.sqrt().exp());
    assert_anomaly(line!(), "div, called at @, gave an infinity", || 1.0 / &x);
    let nan = x.sqrt();
    assert_anomaly(line!(), "exp, called at @, was given a NaN", || nan.exp());
    // An op that the standard library calls has no line of ours, so it gets the last one seen.
    assert_anomaly(line!(), "log, called at @, gave a NaN", || [&(&x * 2.0)].map(Tensor::log));
}

#[test]
fn an_anomaly_in_backward_names_the_line_of_the_forward_op() {
    let x = Tensor::new([0.0, 4.0]).with_grad();
    assert_anomaly(line!() + 1, "the backward of sqrt, called at @, gave an infinity", || {
        let root = x.sqrt();
        (root * 2.0).sum().backward();
    });
}

struct Root {
    mode: Mode,
}

module!(Root {});

const ROOT_LINE: u32 = line!() + 3;
impl Forward for Root {
    fn forward(&self, x: &Tensor) -> Tensor {
        x.sqrt()
    }
}

#[test]
fn an_anomaly_is_traced_through_containers() {
    let root = || Root { mode: Mode::default() };
    let huge = || {
        let layer = Linear::new(1, 1).without_bias();
        no_grad(|| layer.weight.fill_(1e30));
        layer
    };
    let (big, small) = (Tensor::full(&[1, 1], 1e30), Tensor::full(&[1, 1], 1e-30).with_grad());

    let net = sequential![Tanh::new(), root()];
    assert_anomaly(ROOT_LINE, "sqrt, called at @, gave a NaN", || net.forward(&-&big));

    let net = sequential![ReLU::new(), sequential![root(), huge()]];
    assert_anomaly(line!() + 2, "matmul, called at @, gave an infinity", || {
        let x = big.abs();
        net.forward(&x)
    });

    let net = sequential![huge(), sequential![huge()]];
    assert_anomaly(line!() + 1, "the backward of matmul, called at @, gave an infinity", || {
        let y = net.forward(&small);
        y.sum().backward();
    });
}

#[test]
fn an_anomaly_in_any_layer_or_loss_names_the_callers_line() {
    let nan = |shape: &[usize]| Tensor::full(shape, f64::NAN);
    let (rows, images, labels) = (nan(&[2, 3]), nan(&[2, 3, 4, 4]), Tensor::new([0i64, 1]));
    let mut misplaced = Vec::new();
    let mut check = |line, call: &dyn Fn() -> Tensor| {
        // An op on this line comes first, so that a line left over from it would be noticed.
        let message = anomaly_in(|| (Tensor::ones(&[1]).exp(), call()));
        if !message.contains(&format!("{}:{line}:", file!())) {
            misplaced.push((line, message));
        }
    };
    check(line!(), &|| Linear::new(3, 2).forward(&rows));
    check(line!(), &|| BatchNorm1d::new(3).forward(&rows));
    check(line!(), &|| BatchNorm2d::new(3).eval().forward(&images));
    check(line!(), &|| Dropout::new(0.5).forward(&rows));
    check(line!(), &|| ReLU::new().forward(&rows));
    check(line!(), &|| GELU::new().forward(&rows));
    check(line!(), &|| Flatten::new().forward(&images));
    check(line!(), &|| Conv2d::new(3, 2, 3).forward(&images));
    check(line!(), &|| MaxPool2d::new(2).forward(&images));
    check(line!(), &|| AvgPool2d::new(2).forward(&images));
    check(line!(), &|| cross_entropy(&rows, &labels));
    check(line!(), &|| mse_loss(&rows, &rows));
    check(line!(), &|| binary_cross_entropy_with_logits(&rows, &rows));
    check(line!(), &|| Tensor::cat(&[&rows, &rows], 0));
    check(line!(), &|| LayerNorm::new(3).forward(&rows));
    check(line!(), &|| Tensor::stack(&[&rows, &rows], 0));
    check(line!(), &|| rows.var());
    let (text, mask) = (nan(&[1, 2, 4]), AttentionMask::causal());
    check(line!(), &|| MultiheadAttention::new(4, 2).forward(&text, &text, &text, &mask));
    check(line!(), &|| TransformerEncoderLayer::new(4, 2, 3).forward(&text, &mask));
    check(line!(), &|| TransformerDecoderLayer::new(4, 2, 3).forward(&text, &text, &mask, &mask));
    assert_eq!(misplaced, []);
}

#[test]
fn an_anomaly_in_an_update_blames_the_optimizer() {
    let layer = Linear::new(1, 1);
    layer.weight.set_grad(Some(Tensor::full(&[1, 1], 1e30)));
    let mut optimizer = SGD::new(layer.parameters()).lr(1e30);
    assert_anomaly(line!(), "the optimizer, at or after @, gave an infinity", || optimizer.step());
}

#[test]
fn a_mask_is_no_anomaly_and_the_checks_end_with_their_scope() {
    let x = Tensor::new([1.0, 2.0]).with_grad();
    let masked = || x.masked_fill(&x.gt(1.5), f64::NEG_INFINITY).softmax(0);
    detect_anomaly(|| masked().select(0, 0).backward());
    assert_anomaly(line!(), "log, called at @, gave a NaN", || (-&x).log());
    assert!((-&x).log().isnan().all());
}

#[test]
fn a_profile_counts_calls_and_bytes_by_op_and_phase() {
    let x = Tensor::ones(&[2, 3]).with_grad();
    let (_, profile) = Profile::of(|| x.exp().exp().sum().backward());
    let mut rows: Vec<_> = profile
        .ops()
        .iter()
        .map(|c| (c.phase == Phase::Backward, c.op, c.calls, c.bytes))
        .collect();
    rows.sort();
    let expected =
        [(false, "exp", 2, 48), (false, "sum", 1, 4), (true, "exp", 2, 48), (true, "sum", 1, 24)];
    assert_eq!(rows, expected);
    assert!(profile.ops().is_sorted_by(|a, b| a.time >= b.time));
    assert_eq!(profile.to_string().lines().count(), 6);
}
