//! Data-parallel training: several workers, each with the whole model and a part of every batch.
//!
//! The workers are called *ranks*, and talk through [`Collectives`]. [`run_on_threads`] makes ranks
//! of threads. The `forge-mpi` crate, in the repository's `mpi` folder, makes them of processes on
//! any number of machines.
//!
//! ```
//! use forge::distributed::{Collectives, average_gradients, broadcast_module, run_on_threads};
//! use forge::prelude::*;
//!
//! let (inputs, targets) = (Array::randn(&[21, 4]), Array::randn(&[21, 1]));
//! let weights = run_on_threads(2, |world| {
//!     let model = Linear::new(4, 1);
//!     broadcast_module(world, &model);
//!     let mut optimizer = SGD::new(model.parameters()).lr(0.1);
//!     let loader = DataLoader::from_arrays(inputs.clone(), targets.clone(), 8);
//!     for (x, y) in &loader.shard(world.rank(), world.world_size()) {
//!         optimizer.zero_grad();
//!         mse_loss(&model.forward(&x), &y).backward();
//!         average_gradients(world, &model.parameters(), x.size(0));
//!         optimizer.step();
//!     }
//!     model.state_dict()
//! });
//! assert_eq!(weights[0], weights[1]);
//! ```

mod collectives;
mod data_parallel;
mod threads;

pub use collectives::Collectives;
pub use data_parallel::{average_gradients, broadcast_module, weighted_mean};
pub use threads::{ThreadWorld, run_on_threads};
