//! Sums of products in Einstein's notation, as permutations and matrix products.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;

use crate::autograd::Tensor;

impl Tensor {
    /// Multiplies the `operands`, and sums over each letter of `equation` that its output lacks.
    ///
    /// A letter that is repeated within one operand takes its diagonal. `...` stands for any other
    /// dims, and dims of size 1 broadcast. Without `->`, the output is `...` and then the letters
    /// that occur once, in order. Operands are multiplied from left to right, so put first those
    /// whose product is small.
    ///
    /// ```
    /// use forge::Tensor;
    ///
    /// let (queries, keys) = (Tensor::ones(&[2, 3, 8]), Tensor::ones(&[2, 5, 8]));
    /// assert_eq!(Tensor::einsum("bqd,bkd->bqk", &[&queries, &keys]).shape(), [2, 3, 5]);
    /// ```
    #[track_caller]
    pub fn einsum(equation: &str, operands: &[impl Borrow<Tensor>]) -> Tensor {
        let operands: Vec<&Tensor> = operands.iter().map(Borrow::borrow).collect();
        match parse(equation, &operands) {
            Ok((terms, output)) => evaluate(terms, &output),
            Err(cause) => {
                let shapes: Vec<_> = operands.iter().map(|x| x.shape()).collect();
                panic!("einsum: {equation:?} does not fit the shapes {shapes:?}: {cause}")
            }
        }
    }
}

/// The name of a dim. Labels sort in the order of an output that is left implicit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// One of the dims of `...`. The last is -1, since broadcasting aligns them from the right.
    Ellipsis(isize),
    Letter(char),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Label::Ellipsis(dim) => write!(f, "dim {dim} of `...`"),
            Label::Letter(letter) => write!(f, "`{letter}`"),
        }
    }
}

/// A tensor with a label for each dim.
struct Term {
    tensor: Tensor,
    labels: Vec<Label>,
}

/// The operands as terms, and the output's labels. Within a term no label is repeated, and a label
/// has one size in all the terms that have it.
#[track_caller]
fn parse(equation: &str, operands: &[&Tensor]) -> Result<(Vec<Term>, Vec<Label>), String> {
    let equation = equation.replace(' ', "");
    let (inputs, output) = match equation.split_once("->") {
        Some((inputs, output)) => (inputs, Some(output)),
        None => (equation.as_str(), None),
    };
    let inputs: Vec<&str> = inputs.split(',').collect();
    if inputs.len() != operands.len() {
        return Err(format!("it is for {} operands", inputs.len()));
    }
    let (mut terms, mut occurrences) = (Vec::new(), BTreeMap::new());
    for (subscripts, &tensor) in inputs.into_iter().zip(operands) {
        let letters = subscripts.chars().filter(|&c| c != '.').count();
        let labels = labels(subscripts, tensor.ndim().saturating_sub(letters))?;
        if labels.len() != tensor.ndim() {
            return Err(format!("`{subscripts}` does not name {} dims", tensor.ndim()));
        }
        for &label in &labels {
            *occurrences.entry(label).or_insert(0) += 1;
        }
        terms.push(Term { tensor: tensor.clone(), labels }.diagonals()?);
    }
    drop_broadcast_dims(&mut terms)?;
    Ok((terms, output_labels(output, &occurrences)?))
}

/// The labels of `subscripts`, in which `...` stands for `ellipsis` dims.
fn labels(subscripts: &str, ellipsis: usize) -> Result<Vec<Label>, String> {
    let letters = |text: &str| -> Result<Vec<Label>, String> {
        match text.chars().find(|c| !c.is_ascii_alphabetic()) {
            Some(other) => Err(format!("`{other}` is neither a letter nor part of one `...`")),
            None => Ok(text.chars().map(Label::Letter).collect()),
        }
    };
    let Some((before, after)) = subscripts.split_once("...") else { return letters(subscripts) };
    let between = (-(ellipsis as isize)..0).map(Label::Ellipsis).collect();
    Ok([letters(before)?, between, letters(after)?].concat())
}

fn output_labels(
    output: Option<&str>,
    occurrences: &BTreeMap<Label, usize>,
) -> Result<Vec<Label>, String> {
    let is_ellipsis = |label: &Label| matches!(label, Label::Ellipsis(_));
    let all = occurrences.keys().copied();
    let Some(output) = output else {
        return Ok(all.filter(|label| is_ellipsis(label) || occurrences[label] == 1).collect());
    };
    let labels = labels(output, all.filter(is_ellipsis).count())?;
    for (dim, label) in labels.iter().enumerate() {
        if !occurrences.contains_key(label) {
            return Err(format!("the output has {label}, but no operand does"));
        } else if labels[..dim].contains(label) {
            return Err(format!("the output has {label} twice"));
        }
    }
    Ok(labels)
}

/// A dim of size 1 whose label has another size elsewhere is the same all along it, so it can go.
#[track_caller]
fn drop_broadcast_dims(terms: &mut [Term]) -> Result<(), String> {
    let mut sizes = BTreeMap::new();
    for term in &*terms {
        for (&label, &size) in term.labels.iter().zip(term.tensor.shape()) {
            if size != 1
                && let Some(other) = sizes.insert(label, size).filter(|&other| other != size)
            {
                return Err(format!("{label} is both {other} and {size}"));
            }
        }
    }
    for term in terms {
        for dim in (0..term.labels.len()).rev() {
            if term.tensor.shape()[dim] == 1 && sizes.contains_key(&term.labels[dim]) {
                term.tensor = term.tensor.squeeze(dim as isize);
                term.labels.remove(dim);
            }
        }
    }
    Ok(())
}

#[track_caller]
fn evaluate(terms: Vec<Term>, output: &[Label]) -> Tensor {
    let mut terms = terms.into_iter();
    let mut product = terms.next().expect("an equation has at least one operand");
    while let Some(next) = terms.next() {
        let later = terms.as_slice().iter().flat_map(|term| &term.labels);
        let needed: Vec<Label> = output.iter().chain(later).copied().collect();
        product = product.contract(next, &needed);
    }
    product.sum_all_but(output).arranged(output)
}

impl Term {
    /// Takes the diagonal of any two dims that have one label.
    #[track_caller]
    fn diagonals(mut self) -> Result<Term, String> {
        let repeat = |labels: &[Label]| {
            let earlier = |second| labels[..second].iter().position(|&l| l == labels[second]);
            (0..labels.len()).find_map(|second| Some((earlier(second)?, second)))
        };
        while let Some((first, second)) = repeat(&self.labels) {
            let (size, other) = (self.tensor.shape()[first], self.tensor.shape()[second]);
            if size != other {
                return Err(format!("{} is both {size} and {other}", self.labels[first]));
            }
            let others = (0..self.labels.len()).filter(|&dim| dim != first && dim != second);
            let order: Vec<isize> = others.chain([first, second]).map(|dim| dim as isize).collect();
            self.tensor = self.tensor.permute(&order).flatten(-2, -1).slice_step(-1, 0.., size + 1);
            self.labels = order.iter().map(|&dim| self.labels[dim as usize]).collect();
            self.labels.pop();
        }
        Ok(self)
    }

    /// The product of two terms, summed over every label that is not `needed` later.
    #[track_caller]
    fn contract(self, other: Term, needed: &[Label]) -> Term {
        let a = self.sum_all_but(&[needed, &other.labels].concat());
        let b = other.sum_all_but(&[needed, &a.labels].concat());
        let (shared, rows): (Vec<Label>, Vec<Label>) =
            a.labels.iter().partition(|l| b.labels.contains(l));
        let (batch, inner): (Vec<Label>, Vec<Label>) =
            shared.iter().partition(|l| needed.contains(l));
        let columns: Vec<Label> =
            b.labels.iter().copied().filter(|l| !shared.contains(l)).collect();

        let left = a.grouped([&batch, &rows, &inner]);
        let right = b.grouped([&batch, &inner, &columns]);
        let product = if inner.is_empty() { left * right } else { left.matmul(&right) }; // [batch, rows, columns]
        let shape = [a.sizes(&batch), a.sizes(&rows), b.sizes(&columns)].concat();
        Term { tensor: product.reshaped(&shape), labels: [batch, rows, columns].concat() }
    }

    #[track_caller]
    fn sum_all_but(self, kept: &[Label]) -> Term {
        let (labels, summed): (Vec<Label>, Vec<Label>) =
            self.labels.iter().partition(|l| kept.contains(l));
        if summed.is_empty() {
            return self;
        }
        Term { tensor: self.tensor.sum_dim(self.dims(&summed), false), labels }
    }

    /// The tensor with three dims, each of which joins a group of labels.
    #[track_caller]
    fn grouped(&self, groups: [&[Label]; 3]) -> Tensor {
        let shape = groups.map(|group| self.sizes(group).iter().product());
        self.arranged(&groups.concat()).reshaped(&shape)
    }

    /// The tensor with its dims in the order of `labels`.
    #[track_caller]
    fn arranged(&self, labels: &[Label]) -> Tensor {
        self.tensor.permute(&self.dims(labels))
    }

    fn dims(&self, labels: &[Label]) -> Vec<isize> {
        let dim = |label| self.labels.iter().position(|own| own == label);
        labels.iter().map(|label| dim(label).expect("the term has this label") as isize).collect()
    }

    fn sizes(&self, labels: &[Label]) -> Vec<usize> {
        self.dims(labels).into_iter().map(|dim| self.tensor.size(dim)).collect()
    }
}
