//! The walks and the state dicts, on random trees of modules.

use forge::nn::exercises::copy_state;
use forge::prelude::*;
use forge_harness::{suspect, value};

use crate::names;
use crate::support::hard::{self, Dice};
use crate::walk::expect_names;

/// Its fields are not in the order of the alphabet, and any of them may hold nothing.
struct Tree {
    mode: Mode,
    weight: Option<Parameter>,
    total: Option<Buffer>,
    branches: ModuleList<Tree>,
}

module!(Tree { weight, total, branches });

/// The names in a tree, noted as it was built.
#[derive(Default)]
struct Notes {
    modules: Vec<String>,
    /// Each under the name that it was made for.
    parameters: Vec<(String, Parameter)>,
    tensors: Vec<(String, Tensor)>,
}

fn grow(prefix: &str, depth: usize, dice: &mut Dice, notes: &mut Notes) -> Tree {
    notes.modules.extend([prefix.trim_end_matches('.').to_owned(), format!("{prefix}branches")]);
    let values = |dice: &mut Dice, dtypes: &[DType]| {
        let shape = dice.pick(&hard::SHAPES);
        (dice.tensor(shape) * 5).value().to(dice.pick(dtypes))
    };
    let weight = match dice.below(4) {
        0 => None,
        1 if !notes.parameters.is_empty() => {
            Some(notes.parameters[dice.below(notes.parameters.len())].1.clone())
        }
        _ => {
            let weight = Parameter::new(values(dice, &[DType::F32, DType::F64]));
            weight.set_requires_grad(dice.below(4) > 0);
            notes.parameters.push((format!("{prefix}weight"), weight.clone()));
            Some(weight)
        }
    };
    let total = dice.coin().then(|| Buffer::new(values(dice, &[DType::F32, DType::I64])));
    notes.tensors.extend(weight.as_deref().map(|x| (format!("{prefix}weight"), x.clone())));
    notes.tensors.extend(total.as_deref().map(|x| (format!("{prefix}total"), x.clone())));
    // Past ten branches, the order of the names is not that of their text.
    let count = if depth == 0 {
        dice.pick(&[0, 2, 12])
    } else if depth < 5 {
        dice.pick(&[0, 0, 1, 2])
    } else {
        0
    };
    let branch = |i| grow(&format!("{prefix}branches.{i}."), depth + 1, dice, notes);
    Tree { mode: Mode::default(), weight, total, branches: (0..count).map(branch).collect() }
}

fn trees() -> impl Iterator<Item = (Tree, Notes, Dice)> {
    suspect("a module may have no members or many, and a tensor no dims or no elements");
    hard::cases(16).map(|mut dice| {
        let mut notes = Notes::default();
        (grow("", 0, &mut dice, &mut notes), notes, dice)
    })
}

#[track_caller]
fn expect_listed(what: &str, actual: Vec<String>, expected: &[String]) {
    let expected = Vec::from_iter(expected.iter().map(String::as_str));
    expect_names(what, actual, &expected, "keep the order of declaration, depth first");
}

fn values_of(notes: &Notes) -> Vec<(String, Array)> {
    notes.tensors.iter().map(|(name, x)| (name.clone(), x.value())).collect()
}

/// Fills every tensor with what loading must replace, and must not compute with.
fn spoil(notes: &Notes) {
    for (_, x) in &notes.tensors {
        no_grad(|| if x.dtype() == DType::I64 { x.fill_(77) } else { x.fill_(f64::NAN) });
    }
}

pub fn any_tree_is_walked() {
    for (tree, notes, _) in trees() {
        expect_listed("the list of modules", names(tree.named_modules()), &notes.modules);
    }
}

pub fn any_tree_lists_its_parameters() {
    for (tree, notes, _) in trees() {
        expect_listed(
            "the list of parameters",
            names(tree.named_parameters()),
            &names(notes.parameters),
        );
    }
}

pub fn any_tree_takes_a_mode() {
    for (tree, _, mut dice) in trees() {
        for training in [true, false] {
            tree.named_modules().iter().for_each(|(_, module)| module.set_training(dice.coin()));
            tree.set_training(training);
            let mut strays = tree.named_modules();
            strays.retain(|(_, module)| module.is_training() != training);
            value(
                format!("the list of modules whose is_training() is not {training}"),
                names(strays),
            )
            .otherwise("set every module's mode, however deep it is and whatever it was")
            .expect([""; 0]);
        }
    }
}

pub fn any_tree_has_a_state_dict() {
    for (tree, notes, _) in trees() {
        let state = tree.state_dict();
        expect_listed(
            "the list of keys",
            state.keys().map(String::from).collect(),
            &names(values_of(&notes)),
        );
        for (key, expected) in values_of(&notes) {
            value(format!("the entry {key}"), state[&key[..]].to_array())
                .otherwise("store each tensor in its own dtype and shape, frozen or not")
                .expect(expected);
        }
    }
}

pub fn any_tree_is_overwritten() {
    for (tree, notes, _) in trees() {
        let saved = values_of(&notes);
        spoil(&notes);
        copy_state(&tree, &saved.iter().rev().cloned().collect());
        for ((key, found), (_, expected)) in values_of(&notes).into_iter().zip(saved) {
            value(format!("{key} after loading"), found)
                .otherwise(
                    "overwrite every tensor with `copy_`: its old values may be anything, even NaN",
                )
                .expect(expected);
        }
    }
}

/// The tree's state dict with random faults, and its missing, unexpected and misshapen keys.
fn faulty(notes: &Notes, dice: &mut Dice) -> (StateDict, [Vec<String>; 3]) {
    let (mut entries, [mut missing, mut unexpected, mut misshapen]) =
        (Vec::new(), [const { Vec::new() }; 3]);
    for (key, x) in values_of(notes) {
        let shape = dice.pick(&hard::SHAPES);
        match dice.below(5) {
            0 => missing.push(key),
            1 if shape != x.shape() => {
                entries.push((key.clone(), Array::zeros(shape)));
                misshapen.push(key);
            }
            _ => entries.push((key, x.to(DType::F64))),
        }
    }
    entries.reverse();
    for key in ["weights", "", "branches", "Weight", "branches.0"] {
        if dice.below(3) == 0 {
            entries.push((key.to_owned(), Array::zeros(&[1])));
            unexpected.push(key.to_owned());
        }
    }
    (entries.into_iter().collect(), [missing, unexpected, misshapen])
}

pub fn any_differences_are_listed() {
    for (tree, notes, mut dice) in trees() {
        let (state, expected) = faulty(&notes, &mut dice);
        value(
            "[missing, unexpected, misshapen]",
            crate::state::lists(tree.load_state_dict_non_strict(&state)),
        )
        .input("the state's keys", Vec::from_iter(state.keys()))
        .otherwise("match whole keys and whole shapes, and list each difference once")
        .expect(expected);
    }
}

pub fn any_tree_loads_all_or_nothing() {
    for (tree, notes, mut dice) in trees() {
        let (saved, (state, faults)) = (values_of(&notes), faulty(&notes, &mut dice));
        notes.tensors.iter().for_each(|(_, x)| no_grad(|| x.fill_(77)));
        let (before, fits) = (values_of(&notes), faults.concat().is_empty());
        value("whether the load succeeds", tree.load_state_dict(&state).is_ok())
            .input("[missing, unexpected, misshapen]", faults)
            .expect(fits);
        value("the tensors afterwards", values_of(&notes))
            .otherwise("load all of the state, or none of it")
            .expect(if fits { saved } else { before });
    }
}
