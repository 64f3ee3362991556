//! Times the workloads of `benches/torch_workloads.py`.
//!
//! With `--json` it prints the same lines as that script. Without, it is a criterion benchmark.

mod images;
mod sequences;
mod small;
mod step;

use std::time::Instant;

use clap::Parser;
use criterion::Criterion;
use step::{Scale, Step};

type Build = fn(Scale) -> Step;

const WORKLOADS: [(&str, Build); 14] = [
    ("mlp", small::mlp),
    ("cnn", small::cnn),
    ("gpt", small::gpt),
    ("tiny", small::tiny),
    ("matmul", small::matmul),
    ("resnet", images::resnet),
    ("resnet_eval", images::resnet_eval),
    ("mobile", images::mobile),
    ("dcgan", images::dcgan),
    ("gpt_large", sequences::gpt_large),
    ("gpt_long", sequences::gpt_long),
    ("attention", sequences::attention),
    ("attention_masked", sequences::attention_masked),
    ("lstm", sequences::lstm),
];

#[derive(Parser)]
struct Flags {
    /// Which workloads to run [default: all], or layers as `compare.py --sweep` names them
    names: Vec<String>,
    /// Print the median time of a step, as a line of JSON for each workload
    #[arg(long)]
    json: bool,
    /// How many threads to use [default: RAYON_NUM_THREADS, or one for each core]
    #[arg(long)]
    threads: Option<usize>,
    /// How long to time each workload
    #[arg(long, default_value_t = 3.0)]
    seconds: f64,
    /// Time at least this many steps
    #[arg(long, default_value_t = 1)]
    steps: usize,
    /// Multiply the batch size by this
    #[arg(long, default_value_t = 1)]
    batch_scale: usize,
    /// Multiply the depth of `gpt` and `tiny` by this
    #[arg(long, default_value_t = 1)]
    depth_scale: usize,
    /// Read the names from standard input, a line at a time
    #[arg(long)]
    stdin: bool,
    /// Print the time of each op, too
    #[arg(long)]
    profile: bool,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    if std::env::args().any(|argument| argument == "--json") {
        return print_medians(&Flags::parse());
    }
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    for (name, build) in WORKLOADS {
        let mut step = None;
        criterion.bench_function(name, |bencher| {
            bencher.iter(step.get_or_insert_with(|| build(Scale { batch: 1, depth: 1 })));
        });
    }
    criterion.final_summary();
}

fn print_medians(flags: &Flags) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(flags.threads.unwrap_or(0));
    pool.build_global().expect("nothing has used rayon yet");
    forge::manual_seed(0);
    let names: Box<dyn Iterator<Item = String>> = match &flags.names[..] {
        _ if flags.stdin => Box::new(std::io::stdin().lines().map_while(Result::ok)),
        [] => Box::new(WORKLOADS.iter().map(|(name, _)| name.to_string())),
        names => Box::new(names.iter().cloned()),
    };
    let mut latest: Option<(String, Step)> = None;
    for name in names {
        latest.take_if(|(built, _)| *built != name);
        let (_, step) = latest.get_or_insert_with(|| (name.clone(), warmed_up(&name, flags)));
        let mut measure = || median_ms(step, flags);
        let median = if flags.profile { forge::autograd::profile(measure) } else { measure() };
        let threads = rayon::current_num_threads();
        println!(r#"{{"workload": "{name}", "threads": {threads}, "median_ms": {median:.4}}}"#);
    }
}

fn warmed_up(name: &str, flags: &Flags) -> Step {
    let scale = Scale { batch: flags.batch_scale, depth: flags.depth_scale };
    let workload =
        WORKLOADS.iter().find(|(known, _)| *known == name).map(|(_, build)| build(scale));
    let Some(mut step) = workload.or_else(|| one_layer(name)) else {
        eprintln!(
            "no workload is called {name}: choose from {}",
            WORKLOADS.map(|(name, _)| name).join(", ")
        );
        std::process::exit(2);
    };
    let begin = Instant::now();
    (0..10).take_while(|&i| i < 2 || begin.elapsed().as_secs_f64() < 1.0).for_each(|_| step());
    step
}

/// The layer that a name such as `linear-32-784-10` describes.
fn one_layer(name: &str) -> Option<Step> {
    let (kind, sizes) = name.split_once('-')?;
    let sizes = sizes.split('-').map(|size| size.parse().ok()).collect::<Option<Vec<usize>>>()?;
    match kind {
        "conv" => sizes.try_into().ok().map(images::conv_layer),
        "linear" => sizes.try_into().ok().map(sequences::linear_layer),
        "attention" => sizes.try_into().ok().map(sequences::causal_attention),
        _ => None,
    }
}

fn median_ms(step: &mut Step, flags: &Flags) -> f64 {
    let (mut times, begin) = (Vec::new(), Instant::now());
    while times.len() < flags.steps.max(1) || begin.elapsed().as_secs_f64() < flags.seconds {
        let start = Instant::now();
        step();
        times.push(start.elapsed());
    }
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}
