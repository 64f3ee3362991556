//! Times the workloads of `benches/torch_workloads.py`.
//!
//! With `--json` it prints the same lines as that script. Without, it is a criterion benchmark.

mod steps;

use std::time::Instant;

use clap::Parser;
use criterion::Criterion;
use steps::{Scale, Step, WORKLOADS};

#[derive(Parser)]
struct Flags {
    /// Which workloads to run [default: all]
    #[arg(value_parser = WORKLOADS.map(|(name, _)| name))]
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
    let chosen =
        |name: &str| flags.names.is_empty() || flags.names.iter().any(|wanted| wanted == name);
    for (name, build) in WORKLOADS.into_iter().filter(|(name, _)| chosen(name)) {
        let mut step = build(Scale { batch: flags.batch_scale, depth: flags.depth_scale });
        (0..10).for_each(|_| step());
        let mut measure = || median_ms(&mut step, flags);
        let median = if flags.profile { forge::autograd::profile(measure) } else { measure() };
        let threads = rayon::current_num_threads();
        println!(r#"{{"workload": "{name}", "threads": {threads}, "median_ms": {median:.4}}}"#);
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
