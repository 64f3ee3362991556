//! What the names in a graph say about the model that it was exported from.

use indexmap::IndexSet;

/// Whether `name` is a path of attributes, and not something that an exporter made up.
pub fn is_pytorch_name(name: &str) -> bool {
    let is_word =
        |step: &str| !step.is_empty() && step.chars().all(|c| c.is_alphanumeric() || c == '_');
    let last = name.rsplit('.').next().unwrap_or(name);
    name.split('.').all(is_word)
        && (matches!(last, "weight" | "bias")
            || name.contains('.') && !last.starts_with(char::is_numeric))
}

/// The key of the weight that goes with `name`, if that is the key of a bias.
pub fn weight_key(name: &str) -> Option<String> {
    let layer =
        name.strip_suffix("bias").filter(|layer| layer.is_empty() || layer.ends_with('.'))?;
    is_pytorch_name(name).then(|| format!("{layer}weight"))
}

/// The keys of the model's state dict, from the signature that PyTorch's default exporter records:
///
/// ```text
/// p_fc_weight: PARAMETER target='fc.weight'
/// b_norm_running_mean: BUFFER target='norm.running_mean' persistent=True
/// ```
pub fn keys_in_signature(signature: &str) -> IndexSet<String> {
    let key = |line: &str| {
        let (kind, rest) = line.split_once(" target='")?;
        let (key, flags) = rest.split_once('\'')?;
        let is_saved =
            kind.ends_with("PARAMETER") || kind.ends_with("BUFFER") && flags.ends_with("True");
        is_saved.then(|| key.to_string())
    };
    signature.lines().filter_map(key).collect()
}

/// The attributes that lead to the module which made a node, if its name tells. PyTorch's older
/// exporter has names such as `/encoder/layer.0/dense/MatMul`, which gives `encoder`, `0`, `dense`.
pub fn module_of(node_name: &str) -> Option<Vec<&str>> {
    let (modules, _op) = node_name.starts_with('/').then(|| node_name.rsplit_once('/'))??;
    Some(modules.split('/').skip(1).map(last_step).collect())
}

pub fn last_step(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

/// That exporter calls a module `dense_1` the second time that it runs.
pub fn without_call_number(step: &str) -> &str {
    match step.rsplit_once('_') {
        Some((name, number)) if number.parse::<u32>().is_ok() => name,
        _ => step,
    }
}

/// The first few of `names`, for a message.
pub fn listed(names: &[&str]) -> String {
    const SHOWN: usize = 6;
    let quoted: Vec<String> = names.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
    match names.len().checked_sub(SHOWN) {
        Some(more @ 1..) => format!("{} and {more} more", quoted.join(", ")),
        _ => quoted.join(", "),
    }
}
