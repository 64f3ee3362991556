//! The rules by which a body is changed. Each mutant is one small slip.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use anyhow::Result;
use proc_macro2::Ident;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Arm, Block, Expr, Lit, Macro, Pat, Stmt, Token};

/// Each operator, and those that are put in its place.
const OPERATORS: &[(&str, &[&str])] = &[
    ("+", &["-"]),
    ("-", &["+"]),
    ("*", &["/", "+"]),
    ("/", &["*"]),
    ("%", &["/"]),
    ("+=", &["-=", "="]),
    ("-=", &["+=", "="]),
    ("*=", &["/=", "="]),
    ("|=", &["="]),
    ("<", &["<=", ">"]),
    ("<=", &["<", ">="]),
    (">", &[">=", "<"]),
    (">=", &[">", "<="]),
    ("==", &["!="]),
    ("!=", &["=="]),
    ("&&", &["||"]),
    ("||", &["&&"]),
    ("|", &["&"]),
    ("..", &["..="]),
    ("..=", &[".."]),
];

/// The operators of which either side may be forgotten.
const JOINING: &[&str] = &["+", "-", "*", "/", "&&", "||", "|"];

/// Pairs of names of which either is mistaken for the other: constants, methods and axes.
const CONFUSED: &[[&str; 2]] = &[
    ["ZERO", "ONE"],
    ["NEG_INFINITY", "ZERO"],
    ["min", "max"],
    ["lt", "gt"],
    ["le", "lt"],
    ["eq", "ne"],
    ["sin", "cos"],
    ["find", "rfind"],
    ["sum", "product"],
    ["sum_dim", "mean_dim"],
    ["softmax", "log_softmax"],
    ["to_le_bytes", "to_be_bytes"],
    ["rows", "cols"],
    ["shape", "strides"],
    ["stride", "dilation"],
    ["start", "end"],
    ["x", "y"],
    ["kx", "ky"],
    ["i", "j"],
    ["a", "b"],
    ["key", "value"],
    ["beta1", "beta2"],
    ["norm1", "norm2"],
    ["norm2", "norm3"],
];

/// Methods that can be forgotten, as their result is of the kind that they are called on.
const FORGETTABLE: &[&str] = &[
    "contiguous",
    "cos",
    "detach",
    "div_ceil",
    "exp",
    "expand",
    "filter",
    "flatten",
    "ln",
    "log_softmax",
    "logical_not",
    "masked_fill",
    "max",
    "min",
    "next_multiple_of",
    "permute",
    "permuted",
    "powf",
    "reshape",
    "rev",
    "skip",
    "slice",
    "softmax",
    "sqrt",
    "square",
    "squeeze",
    "step_by",
    "sum_dim",
    "t",
    "take",
    "transpose",
    "unsqueeze",
];

pub struct Mutant {
    /// The changed line as it now reads, or what was dropped. No two of a body have the same name.
    pub name: String,
    pub body: String,
}

/// Every mutant of a body, which has its braces. Some will not compile.
pub fn mutants(body: &str) -> Result<Vec<Mutant>> {
    let mut finder = Finder { body, edits: Vec::new() };
    finder.visit_block(&syn::parse_str(body)?);

    let (mut mutants, mut seen, mut uses) = (Vec::new(), HashSet::new(), HashMap::new());
    for (range, new) in finder.edits {
        let (before, after) = (&body[..range.start], &body[range.end..]);
        let changed = format!("{before}{new}{after}");
        if changed == body || !seen.insert(changed.clone()) {
            continue;
        }
        let text = if new.is_empty() {
            format!("without {}", body[range].lines().next().unwrap_or_default())
        } else {
            let start = before.rsplit('\n').next().unwrap_or_default();
            format!("{start}{new}{}", after.lines().next().unwrap_or_default())
        };
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let count = *uses.entry(text.clone()).and_modify(|count| *count += 1).or_insert(1);
        let name = if count == 1 { text } else { format!("{text} ({count})") };
        mutants.push(Mutant { name, body: changed });
    }
    Ok(mutants)
}

/// Walks over a body, and collects the ranges to replace, each with its new text.
struct Finder<'a> {
    body: &'a str,
    edits: Vec<(Range<usize>, String)>,
}

impl<'a> Finder<'a> {
    fn text(&self, node: &impl Spanned) -> &'a str {
        &self.body[node.span().byte_range()]
    }

    fn replace(&mut self, node: &impl Spanned, new: impl ToString) {
        self.edits.push((node.span().byte_range(), new.to_string()));
    }

    fn change_operator(&mut self, operator: &impl Spanned) {
        let old = self.text(operator);
        for new in OPERATORS.iter().filter(|(from, _)| *from == old).flat_map(|(_, to)| *to) {
            self.replace(operator, new);
        }
    }

    fn change_constant(&mut self, literal: &Lit) {
        match literal {
            Lit::Int(int) if let Ok(number) = int.base10_parse::<u64>() => {
                for other in [number.checked_add(1), number.checked_sub(1)].into_iter().flatten() {
                    self.replace(literal, format!("{other}{}", int.suffix()));
                }
            }
            Lit::Float(float) if let Ok(number) = float.base10_parse::<f64>() => {
                for other in [number + 1.0, 0.0] {
                    self.replace(literal, format!("{other:?}{}", float.suffix()));
                }
            }
            Lit::Bool(flag) => self.replace(literal, !flag.value),
            _ => {}
        }
    }

    /// Swaps each pair of neighbours: arguments, or the axes in a list.
    fn swap_neighbours(&mut self, list: &Punctuated<Expr, Token![,]>) {
        for (left, right) in list.iter().zip(list.iter().skip(1)) {
            let both = left.span().byte_range().start..right.span().byte_range().end;
            self.edits.push((both, format!("{}, {}", self.text(right), self.text(left))));
        }
    }
}

impl Visit<'_> for Finder<'_> {
    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Binary(binary) => {
                self.change_operator(&binary.op);
                if JOINING.contains(&self.text(&binary.op)) {
                    self.replace(expr, self.text(&binary.left));
                    self.replace(expr, self.text(&binary.right));
                }
            }
            Expr::Unary(unary) if self.text(&unary.op) != "*" => {
                self.replace(expr, self.text(&unary.expr));
            }
            Expr::Range(range) if range.end.is_some() => self.change_operator(&range.limits),
            Expr::Lit(literal) => self.change_constant(&literal.lit),
            Expr::If(branch) if !matches!(*branch.cond, Expr::Let(_)) => {
                self.replace(&branch.cond, true);
                self.replace(&branch.cond, false);
            }
            Expr::Break(_) => self.replace(expr, "continue"),
            Expr::Continue(_) => self.replace(expr, "break"),
            Expr::Try(attempt) => {
                self.replace(expr, format!("{}.unwrap()", self.text(&attempt.expr)))
            }
            Expr::Call(call) => self.swap_neighbours(&call.args),
            Expr::Array(array) => self.swap_neighbours(&array.elems),
            Expr::Tuple(tuple) => self.swap_neighbours(&tuple.elems),
            Expr::MethodCall(call) => {
                self.swap_neighbours(&call.args);
                if FORGETTABLE.contains(&self.text(&call.method)) {
                    self.replace(expr, self.text(&call.receiver));
                }
            }
            _ => {}
        }
        visit::visit_expr(self, expr);
    }

    fn visit_block(&mut self, block: &Block) {
        for statement in &block.stmts {
            let is_only_an_effect = matches!(
                statement,
                Stmt::Expr(_, Some(_)) | Stmt::Expr(Expr::ForLoop(_) | Expr::While(_), None)
            );
            if is_only_an_effect {
                self.replace(statement, "");
            }
        }
        visit::visit_block(self, block);
    }

    fn visit_arm(&mut self, arm: &Arm) {
        if let Some((_, guard)) = &arm.guard {
            self.replace(guard, true);
        }
        visit::visit_arm(self, arm);
    }

    /// To rename a binding is no slip, so only the constants of a pattern are changed.
    fn visit_pat(&mut self, pattern: &Pat) {
        match pattern {
            Pat::Ident(_) => {}
            Pat::Lit(literal) => self.change_constant(&literal.lit),
            _ => visit::visit_pat(self, pattern),
        }
    }

    fn visit_ident(&mut self, name: &Ident) {
        for [one, other] in CONFUSED.iter().flat_map(|&[a, b]| [[a, b], [b, a]]) {
            if name == one {
                self.replace(name, other);
            }
        }
    }

    /// Looks inside a macro that holds a list of expressions, as `vec!` and `dict!` do.
    fn visit_macro(&mut self, call: &Macro) {
        let list = |input: syn::parse::ParseStream| {
            let mut items: Vec<Expr> = Vec::new();
            while !input.is_empty() {
                items.push(input.parse()?);
                input.parse::<Option<Token![,]>>()?;
                input.parse::<Option<Token![;]>>()?;
                input.parse::<Option<Token![=>]>>()?;
            }
            Ok(items)
        };
        for item in call.parse_body_with(list).unwrap_or_default() {
            self.visit_expr(&item);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_slip_is_made() {
        let body = "{\n// é\nfor i in 0..n {\nif t < 2 {\nput(u, v);\nput(u, v);\n}\n}\nvec![-m.rows.max(w)]\n}";
        let names: Vec<String> = mutants(body).unwrap().into_iter().map(|made| made.name).collect();
        for expected in [
            "for i in 0..=n {",
            "for i in 1..n {",
            "if t <= 2 {",
            "if false {",
            "put(v, u);",
            "put(v, u); (2)",
            "without put(u, v);",
            "vec![m.rows.max(w)]",
            "vec![-m.cols.max(w)]",
            "vec![-m.rows]",
        ] {
            assert!(names.iter().any(|name| name == expected), "{expected} is not in {names:#?}");
        }
        assert!(!names.iter().any(|name| name.starts_with("for j")));
    }
}
