//! forge's [`Collectives`] over MPI. Each process that `mpirun` starts is a rank.
//!
//! Building it needs an MPI library and libclang: on Debian, `libopenmpi-dev`, `openmpi-bin` and
//! `libclang-dev`. `examples/data_parallel.rs` is a whole program.

use std::mem::ManuallyDrop;

use forge::array::Element;
use forge::distributed::Collectives;
use forge::{Array, DType};
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};

/// Starts MPI, and runs `work` as this process's rank. A process may call it only once. Without
/// `mpirun`, the process is the only rank.
///
/// If `work` fails or panics, let the process end. `mpirun` then ends the other ranks.
pub fn run<T, E>(work: impl FnOnce(&MpiWorld) -> Result<T, E>) -> Result<T, E> {
    // forge has threads of its own, but only this one calls MPI.
    let (universe, _) = mpi::initialize_with_threading(Threading::Funneled)
        .expect("forge_mpi::run: a process can start MPI only once");
    // Dropping it waits for all the ranks, which after a failure may be waiting for this one.
    let universe = ManuallyDrop::new(universe);
    let result = work(&MpiWorld(universe.world()))?;
    drop(ManuallyDrop::into_inner(universe));
    Ok(result)
}

/// The [`Collectives`] of one MPI process.
pub struct MpiWorld(SimpleCommunicator);

impl Collectives for MpiWorld {
    fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    fn world_size(&self) -> usize {
        self.0.size() as usize
    }

    #[track_caller]
    fn all_reduce(&self, values: &Array) -> Array {
        self.check_same_call(None, values);
        match values.dtype() {
            DType::F32 => self.sum::<f32>(values),
            DType::F64 => self.sum::<f64>(values),
            dtype => self.sum::<i64>(values).to(dtype),
        }
    }

    #[track_caller]
    fn broadcast(&self, values: &Array, root: usize) -> Array {
        let ranks = self.world_size();
        assert!(root < ranks, "broadcast: there is no rank {root} among {ranks}");
        self.check_same_call(Some(root), values);
        match values.dtype() {
            DType::F32 => self.copy_from::<f32>(root, values),
            DType::F64 => self.copy_from::<f64>(root, values),
            dtype => self.copy_from::<i64>(root, values).to(dtype),
        }
    }
}

impl MpiWorld {
    fn sum<T: Element + Equivalence>(&self, values: &Array) -> Array {
        let own = values.to_vec::<T>();
        let mut sum = own.clone();
        self.0.all_reduce_into(&own[..], &mut sum[..], SystemOperation::sum());
        Array::from_vec(sum, values.shape())
    }

    fn copy_from<T: Element + Equivalence>(&self, root: usize, values: &Array) -> Array {
        let mut buffer = values.to_vec::<T>();
        self.0.process_at_rank(root as i32).broadcast_into(&mut buffer[..]);
        Array::from_vec(buffer, values.shape())
    }

    /// MPI would hang, or mix up bytes, if the ranks' calls differed. `root` is a broadcast's.
    #[track_caller]
    fn check_same_call(&self, root: Option<usize>, values: &Array) {
        let own =
            [root.map_or(-1, |root| root as i64), values.dtype() as i64, values.numel() as i64];
        let mut all = vec![0; own.len() * self.world_size()];
        self.0.all_gather_into(&own[..], &mut all[..]);
        if let Some(other) = all.chunks(own.len()).position(|call| call != own) {
            let op = if root.is_some() { "broadcast" } else { "all_reduce" };
            let (rank, dtype, shape) = (self.rank(), values.dtype(), values.shape());
            panic!(
                "rank {rank} calls {op} of {dtype} {shape:?}, but rank {other} makes another call"
            );
        }
    }
}
