//! Placing the boxes of a graph in rows, so that every arrow points down and few of them cross.
//!
//! This is Sugiyama's method: choose the rows, reserve a slot wherever an arrow passes through a
//! row, order each row, and then slide each slot toward those that it is joined to.

const GAP: [f64; 2] = [22.0, 34.0];
const SWEEPS: usize = 6;
const ABOVE: usize = 0;
const BELOW: usize = 1;

/// The room for a box, or for an arrow on its way through a row.
#[derive(Default)]
pub(super) struct Slot {
    /// The middle of its top edge.
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) size: [f64; 2],
    /// The slots that it is joined to in the row above and in the row below.
    neighbours: [Vec<usize>; 2],
    is_pinned: bool,
}

pub(super) struct Layout {
    /// The boxes' slots come first, in their order.
    pub(super) slots: Vec<Slot>,
    /// Each arrow, as the slots on its way from an input down to a box.
    pub(super) arrows: Vec<Vec<usize>>,
    pub(super) size: [f64; 2],
}

/// `inputs[i]` are the boxes that point at box `i`. They all come before it.
pub(super) fn arrange(sizes: &[[f64; 2]], inputs: &[&[usize]]) -> Layout {
    // Rows count up from the result, so that a parameter sits right above its first use.
    let mut levels = vec![0; sizes.len()];
    for i in (0..sizes.len()).rev() {
        inputs[i].iter().for_each(|&input| levels[input] = levels[input].max(levels[i] + 1));
    }
    let mut slots: Vec<_> = sizes.iter().map(|&size| Slot { size, ..Slot::default() }).collect();
    let mut arrows = Vec::new();
    for (i, &input) in (0..sizes.len()).flat_map(|i| inputs[i].iter().map(move |j| (i, j))) {
        let mut arrow = vec![input];
        for level in (levels[i] + 1..levels[input]).rev() {
            arrow.push(slots.len());
            slots.push(Slot::default());
            levels.push(level);
        }
        arrow.push(i);
        for pair in arrow.windows(2) {
            slots[pair[1]].neighbours[ABOVE].push(pair[0]);
            slots[pair[0]].neighbours[BELOW].push(pair[1]);
        }
        arrows.push(arrow);
    }

    let mut rows = vec![Vec::new(); levels.iter().max().map_or(0, |top| top + 1)];
    levels.iter().enumerate().for_each(|(slot, &level)| rows[level].push(slot));
    // The first sweep goes up, and puts the operands of each op in their order, left to right.
    for level in 1..rows.len() {
        let wanted: Vec<_> = rows[level - 1]
            .iter()
            .flat_map(|&slot| slots[slot].neighbours[ABOVE].clone())
            .collect();
        rows[level].sort_by_key(|slot| wanted.iter().position(|other| other == slot));
        settle(&mut slots, &mut rows[level], &[BELOW], false);
    }
    let mut sweep = |slots: &mut [Slot], down: &[usize], up: &[usize], may_reorder| {
        for _ in 0..SWEEPS {
            rows.iter_mut().rev().for_each(|row| settle(slots, row, down, may_reorder));
            rows.iter_mut().for_each(|row| settle(slots, row, up, may_reorder));
        }
    };
    sweep(&mut slots, &[ABOVE], &[BELOW], true);
    // Left alone, a chain of layers would drift toward their parameters, like a staircase.
    longest_chain(inputs).into_iter().for_each(|i| slots[i].is_pinned = true);
    sweep(&mut slots, &[ABOVE, BELOW], &[ABOVE, BELOW], false);

    let mut y = 0.0;
    for row in rows.iter().rev() {
        let height = row.iter().map(|&slot| slots[slot].size[1]).fold(0.0, f64::max);
        for &i in row {
            if i >= sizes.len() {
                slots[i].size[1] = height;
            }
            slots[i].y = y + height - slots[i].size[1];
        }
        y += height + GAP[1];
    }
    let left = slots.iter().map(|slot| slot.x - slot.size[0] / 2.0).fold(f64::MAX, f64::min);
    slots.iter_mut().for_each(|slot| slot.x -= left);
    let width = slots.iter().map(|slot| slot.x + slot.size[0] / 2.0).fold(0.0, f64::max);
    Layout { slots, arrows, size: [width, y - GAP[1]] }
}

/// The boxes on a longest way from an input to the last box.
fn longest_chain(inputs: &[&[usize]]) -> Vec<usize> {
    let mut lengths = Vec::new();
    for inputs in inputs {
        lengths.push(inputs.iter().map(|&input| lengths[input] + 1).max().unwrap_or(0));
    }
    let before = |&i: &usize| inputs[i].iter().copied().find(|&j| lengths[j] + 1 == lengths[i]);
    std::iter::successors(inputs.len().checked_sub(1), before).collect()
}

/// Moves each slot of a row as near as it can get to the mean of its neighbours on `sides`.
/// A pinned slot goes to 0.
fn settle(slots: &mut [Slot], row: &mut [usize], sides: &[usize], may_reorder: bool) {
    let wish = |&i: &usize| {
        let neighbours = sides.iter().flat_map(|&side| &slots[i].neighbours[side]);
        let (sum, count) = neighbours.fold((0.0, 0.0), |(sum, n), &j| (sum + slots[j].x, n + 1.0));
        if count == 0.0 { slots[i].x } else { sum / count }
    };
    if may_reorder {
        row.sort_by(|a, b| wish(a).total_cmp(&wish(b)));
    }

    // Packed tight, slot k would be at `offsets[k]`, and the shifts from there must not decrease
    // along the row. Slots whose wishes break that rule move together, by the mean of their wishes.
    let (mut offsets, mut edge) = (Vec::new(), 0.0);
    let mut groups: Vec<Group> = Vec::new();
    for i in &*row {
        let offset = edge + slots[*i].size[0] / 2.0;
        offsets.push(offset);
        edge += slots[*i].size[0] + GAP[0];
        let (x, weight) = if slots[*i].is_pinned { (0.0, 1e6) } else { (wish(i), 1.0) };
        let mut group = Group { shift: x - offset, weight, count: 1 };
        while let Some(before) = groups.pop_if(|before| before.shift > group.shift) {
            group.weight += before.weight;
            group.shift += (before.shift - group.shift) * before.weight / group.weight;
            group.count += before.count;
        }
        groups.push(group);
    }
    let shifts = groups.iter().flat_map(|group| std::iter::repeat_n(group.shift, group.count));
    for ((&i, offset), shift) in row.iter().zip(offsets).zip(shifts) {
        slots[i].x = offset + shift;
    }
}

/// Slots next to each other that move as one.
struct Group {
    shift: f64,
    weight: f64,
    count: usize,
}
