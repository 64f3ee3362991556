//! Several ranks on threads. `scripts/check/mpi.py` tries processes.

use forge::distributed::{
    Collectives, average_gradients, broadcast_module, run_on_threads, weighted_mean,
};
use forge::prelude::*;

use crate::pytorch::{caught, indices, pattern};

#[test]
fn collectives_give_every_rank_the_same_answer() {
    let answers = run_on_threads(3, |world| {
        let own = Array::from([[1i64, 2], [3, 4]]).t() * (world.rank() + 1);
        world.barrier();
        let mean = Array::scalar([f64::NAN, 1.0, 5.0][world.rank()]);
        let mean = weighted_mean(world, &mean, [0, 3, 1][world.rank()]);
        [world.all_reduce(&own), world.broadcast(&own, 1), mean]
    });
    let expected = [[[6i64, 18], [12, 24]].into(), [[2i64, 6], [4, 8]].into(), Array::scalar(2.0)];
    assert_eq!(answers, vec![expected; 3]);
}

/// The parameters after four shuffled epochs, in batches of 8, 8 and 1.
fn trained(world: Option<&dyn Collectives>) -> Vec<Array> {
    let (rank, ranks) = world.map_or((0, 1), |world| (world.rank(), world.world_size()));
    manual_seed(rank as u64);
    let model = sequential![Linear::new(5, 7), Tanh::new(), Linear::new(7, 3)];
    world.inspect(|world| broadcast_module(*world, &model));
    let loader = DataLoader::from_arrays(pattern(1, &[17, 5]).to(DType::F32), indices(3, &[17]), 8);
    let loader = loader.shuffle(true).generator(&Generator::new(9)).shard(rank, ranks);
    let mut optimizer = SGD::new(model.parameters()).lr(0.2).momentum(0.9);
    for (inputs, labels) in (0..4).flat_map(|_| &loader) {
        optimizer.zero_grad();
        cross_entropy(&model.forward(&inputs), &labels).backward();
        world.inspect(|world| average_gradients(*world, &model.parameters(), labels.numel()));
        optimizer.step();
    }
    model.parameters().iter().map(|parameter| parameter.value()).collect()
}

#[test]
fn ranks_end_where_one_process_does_though_the_batches_do_not_divide() {
    let alone = trained(None);
    for world_size in [1, 2, 3, 9] {
        let ranks = run_on_threads(world_size, |world| trained(Some(world)));
        assert!(ranks.iter().all(|rank| *rank == ranks[0]), "{world_size} ranks differ");
        assert!(ranks[0].iter().zip(&alone).all(|(a, b)| a.allclose(b, 0.0, 1e-5)), "{world_size}");
    }
}

#[test]
fn a_gradient_that_some_ranks_lack_counts_as_zero_and_one_that_all_lack_stays_none() {
    let grads = run_on_threads(2, |world| {
        let parameters = [Parameter::new([1.0]), Parameter::new([1.0])];
        if world.rank() == 1 {
            (&parameters[0] * 8).sum().backward();
        }
        average_gradients(world, &parameters, [3, 1][world.rank()]);
        parameters.map(|parameter| parameter.grad().map(|grad| grad.item::<f64>()))
    });
    assert_eq!(grads, [[Some(2.0), None]; 2]);
}

#[test]
fn buffers_are_broadcast_too() {
    let means = run_on_threads(2, |world| {
        let norm = BatchNorm1d::new(1);
        norm.forward(&Tensor::full(&[2, 1], 10.0 + world.rank() as f32));
        broadcast_module(world, &norm);
        norm.buffers()[0].item::<f32>()
    });
    assert_eq!(means, [1.0; 2]);
}

#[test]
fn a_rank_that_fails_or_strays_ends_the_job_with_the_cause() {
    let cause =
        |work: fn(&dyn Collectives)| caught(|| run_on_threads(3, |world| work(world))).unwrap_err();
    let fails = cause(|world| {
        assert!(world.rank() != 2, "out of memory");
        world.barrier();
    });
    assert_eq!(fails, "out of memory");
    let leaves = cause(|world| (0..world.rank()).for_each(|_| world.barrier()));
    assert!(leaves.contains("rank 0 has ended"), "{leaves}");
    let strays = cause(|world| drop(world.all_reduce(&Array::zeros(&[world.rank() + 1]))));
    assert!(strays.contains("rank 1 calls all_reduce of float32 [2]"), "{strays}");
}
