//! Lets a scope see each op as it runs on this thread. The profiler, anomaly detection and the
//! graph pictures are built on it.

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::path::Path;
use std::rc::Rc;

use super::Tensor;

/// When a piece of work ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Phase {
    /// An op computed its value.
    Forward,
    /// An op's derivative rule ran.
    Backward,
    /// Work outside the graph, such as an optimizer's step.
    Other,
}

/// An op that has just run. In backward, it went from one gradient to those of its inputs.
pub(crate) struct Event<'a> {
    pub(crate) op: &'static str,
    pub(crate) phase: Phase,
    pub(crate) location: &'static Location<'static>,
    pub(crate) inputs: &'a [&'a Tensor],
    pub(crate) outputs: &'a [&'a Tensor],
}

type Watcher = Rc<dyn Fn(&Event)>;

thread_local! {
    static WATCHERS: RefCell<Vec<Watcher>> = const { RefCell::new(Vec::new()) };
    static IN_BACKWARD: Cell<bool> = const { Cell::new(false) };
    static USER_LOCATION: Cell<Option<&'static Location<'static>>> = const { Cell::new(None) };
}

struct OnExit<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnExit<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Shows `watcher` each op that `body` runs. The watcher must use arrays, not tensor ops.
pub(crate) fn watch<R>(watcher: impl Fn(&Event) + 'static, body: impl FnOnce() -> R) -> R {
    WATCHERS.with_borrow_mut(|watchers| watchers.push(Rc::new(watcher)));
    let _stop = OnExit(|| _ = WATCHERS.with_borrow_mut(Vec::pop));
    body()
}

/// Runs a backward pass. The ops inside a rule count as that rule, and are not shown apart.
pub(super) fn as_backward(body: impl FnOnce()) {
    let outer = IN_BACKWARD.replace(true);
    let _stop = OnExit(|| IN_BACKWARD.set(outer));
    body();
}

pub(super) fn report(
    op: &'static str,
    phase: Phase,
    location: &'static Location<'static>,
    inputs: &[&Tensor],
    outputs: &[&Tensor],
) {
    if phase != Phase::Forward || !IN_BACKWARD.get() {
        let event = Event { op, phase, location, inputs, outputs };
        WATCHERS.with_borrow(|watchers| watchers.iter().for_each(|watcher| watcher(&event)));
    }
}

/// Reports work outside the graph that has just written `outputs`.
#[track_caller]
pub(crate) fn report_work(name: &'static str, outputs: &[&Tensor]) {
    report(name, Phase::Other, user_location(), &[], outputs);
}

/// The line of the user's program that led to this call.
///
/// `#[track_caller]` carries it through most of forge, but not through a closure or a `dyn` call.
/// There we fall back on the last line seen, so a container calls this before it runs its layers.
#[track_caller]
pub(crate) fn user_location() -> &'static Location<'static> {
    let location = Location::caller();
    if WATCHERS.with_borrow(Vec::is_empty) {
        return location;
    }
    let src = Path::new(file!()).ancestors().nth(2).unwrap_or(Path::new("src"));
    if !["autograd", "nn"]
        .iter()
        .any(|layer| Path::new(location.file()).starts_with(src.join(layer)))
    {
        USER_LOCATION.set(Some(location));
    }
    USER_LOCATION.get().unwrap_or(location)
}
