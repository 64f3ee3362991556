//! Times week 9's kernels, rung by rung, against forge's own.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use forge::ladder::{self, Matrix};
use forge::program;
use forge::{Array, Generator};

/// Times week 9's kernels, rung by rung, against forge's own.
#[derive(Parser)]
#[command(name = "ladder")]
struct Flags {
    /// The side of the square matrices [default: 1024]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=4096))]
    size: Option<u16>,
    /// The side of a block in matmul_by_tile
    #[arg(long, default_value_t = 128, value_parser = program::count)]
    tile: usize,
    /// Use small matrices and few runs, just to see that everything works
    #[arg(long)]
    quick: bool,
}

fn main() -> ExitCode {
    program::main(Flags::try_parse(), |flags| {
        let (size, millis) = if flags.quick { (128, 5) } else { (1024, 500) };
        let (size, budget) = (flags.size.map_or(size, usize::from), Duration::from_millis(millis));
        let random = Generator::new(0);
        let [a, b] = [(); 2].map(|()| random.randn(&[size, size]));
        products(&a, &b, flags.tile, budget)?;
        distances(&a, &b, budget)?;
        fusions(&a, &b, budget)
    })
}

fn products(a: &Array, b: &Array, tile: usize, budget: Duration) -> Result<()> {
    let (size, threads) = (a.size(0), rayon::current_num_threads());
    let title = format!("The product of two {size} × {size} matrices, with {threads} thread(s)");
    let mut table = Table::new(&title, 2 * size.pow(3), a.matmul(b), budget);
    let (left, right) = (matrix(a), matrix(b));
    table.rung("matmul_by_element", |out| ladder::matmul_by_element(left, right, out))?;
    table.rung("matmul_by_row", |out| ladder::matmul_by_row(left, right, out))?;
    table.rung("matmul_by_tile", |out| ladder::matmul_by_tile(left, right, tile, out))?;
    table.rung("matmul_packed", |out| ladder::matmul_packed(left, right, out))?;
    table.rung("matmul_threaded", |out| ladder::matmul_threaded(left, right, out))?;
    table.row("forge's own", || a.matmul(b));
    Ok(())
}

fn distances(a: &Array, b: &Array, budget: Duration) -> Result<()> {
    // Few enough to stay in cache, so that the additions are what takes the time.
    let len = a.numel().min(16_384);
    let [a, b] = [a, b].map(|x| x.flatten(0, 1).slice(0, ..len));
    let title = format!("The squared distance between two lists of {len} numbers");
    let mut table = Table::new(&title, 3 * len, (&a - &b).square().sum(), budget);
    let (x, y) = (values(&a), values(&b));
    table.row("one running total", || {
        black_box(x).iter().zip(y).map(|(x, y)| (x - y).powi(2)).sum::<f32>()
    });
    table.rung("squared_distance", |out| out[0] = ladder::squared_distance(black_box(x), y))
}

fn fusions(x: &Array, skip: &Array, budget: Duration) -> Result<()> {
    let (scale, shift) = (x.select(0, 0), skip.select(0, 0));
    let unfused = || (x * &scale + &shift).relu() + skip;
    let mut table = Table::new("relu(x * scale + shift) + skip", 4 * x.numel(), unfused(), budget);
    table.row("four array ops", unfused);
    let [scale, shift, skip] = [&scale, &shift, skip].map(values);
    table.rung("fused", |out| ladder::scale_shift_relu_add(matrix(x), scale, shift, skip, out))
}

fn values(x: &Array) -> &[f32] {
    x.as_slice().expect("the arrays are contiguous f32")
}

fn matrix(x: &Array) -> Matrix<'_, f32> {
    Matrix::new(values(x), x.size(0), x.size(1))
}

// ANCHOR: best_time
/// The shortest of as many runs as fit in `budget`, and of two at least.
fn best_time<R>(budget: Duration, mut work: impl FnMut() -> R) -> Duration {
    let (begun, mut best, mut runs) = (Instant::now(), Duration::MAX, 0);
    while runs < 2 || begun.elapsed() < budget {
        let start = Instant::now();
        black_box(work());
        best = best.min(start.elapsed());
        runs += 1;
    }
    best
}
// ANCHOR_END: best_time

/// Ways to compute one result, each printed beside the first.
struct Table {
    flops: usize,
    expected: Array,
    budget: Duration,
    first_seconds: Option<f64>,
}

impl Table {
    fn new(title: &str, flops: usize, expected: Array, budget: Duration) -> Table {
        println!("\n{title}\n  {:<20} {:>10} {:>9} {:>9}", "", "ms", "GFLOP/s", "speed-up");
        Table { flops, expected, budget, first_seconds: None }
    }

    fn row<R>(&mut self, name: &str, work: impl FnMut() -> R) {
        let seconds = best_time(self.budget, work).as_secs_f64().max(1e-9);
        let speed_up = *self.first_seconds.get_or_insert(seconds) / seconds;
        let (millis, gflops) = (seconds * 1e3, self.flops as f64 / seconds / 1e9);
        println!("  {name:<20} {millis:>10.4} {gflops:>9.1} {speed_up:>8.1}×");
    }

    /// Times one of the student's kernels, if it is written and right.
    fn rung(&mut self, name: &str, kernel: impl Fn(&mut [f32])) -> Result<()> {
        let mut out = vec![0.0; self.expected.numel()];
        if forge::exercise::if_written(|| kernel(&mut out)).is_none() {
            println!("  {name:<20} not written yet");
            return Ok(());
        }
        let close = |(x, y): (&f32, &f32)| (x - y).abs() <= 1e-2 * (1.0 + y.abs());
        let right = out.iter().zip(values(&self.expected)).all(close);
        ensure!(right, "{name} gives the wrong result: run `cargo test --test week9`");
        self.row(name, || kernel(black_box(&mut out)));
        Ok(())
    }
}
