//! Paths such as `model.layers.2.weight`, compared by whole steps.

/// What follows `scope` in `path`, if `path` is `scope` or lies under it. All lies under "".
pub fn within<'a>(scope: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(scope)?;
    if scope.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
}

/// Whether `key` is one or more whole steps of `path`.
pub fn mentions(path: &str, key: &str) -> bool {
    format!(".{path}.").contains(&format!(".{}.", key.trim_end_matches('.')))
}
