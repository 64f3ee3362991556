//! A printed overview of a model.

use super::Module;

pub(super) fn table(root: &dyn Module) -> String {
    let mut rows = vec![["module", "type", "parameters", "count"].map(String::from)];
    for (path, module) in root.named_modules() {
        let own = module.members().parameters;
        let shapes: Vec<_> =
            own.iter().map(|(name, x)| format!("{name} {:?}", x.shape())).collect();
        let name = if path.is_empty() { "(model)".into() } else { path };
        rows.push([
            name,
            short_name(module.type_name()),
            shapes.join(", "),
            module.num_parameters().to_string(),
        ]);
    }
    let [a, b, c, d] =
        [0, 1, 2, 3].map(|i| rows.iter().map(|row| row[i].chars().count()).max().unwrap_or(0));
    let line = |[name, kind, shapes, count]: &[String; 4]| {
        format!("{name:a$}  {kind:b$}  {shapes:c$}  {count:>d$}\n")
    };
    let trainable: usize =
        root.parameters().iter().filter(|x| x.requires_grad()).map(|x| x.numel()).sum();
    let total = format!("{} parameters, {trainable} trainable", root.num_parameters());
    rows.iter().map(line).chain([total]).collect()
}

/// A type's name without the paths in it, and under its alias if it has one.
pub(super) fn short_name(full: &str) -> String {
    let pieces = full.split_inclusive(['<', ',', '>']);
    let name: String = pieces.filter_map(|piece| piece.rsplit("::").next()).collect();
    ALIASES.iter().fold(name, |name, (generic, alias)| name.replace(generic, alias))
}

const ALIASES: [(&str, &str); 8] = [
    ("BatchNorm<1>", "BatchNorm1d"),
    ("BatchNorm<2>", "BatchNorm2d"),
    ("Recurrent<1>", "RNN"),
    ("Recurrent<3>", "GRU"),
    ("Recurrent<4>", "LSTM"),
    ("RecurrentCell<1>", "RNNCell"),
    ("RecurrentCell<3>", "GRUCell"),
    ("RecurrentCell<4>", "LSTMCell"),
];
