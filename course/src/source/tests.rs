use super::*;

const AWKWARD: &str = r##"//! Größe.
use a::{self, b::{c as d, *}};
const BRACE: S = S { c: '}' };
impl<const N: usize> Tile<{ N }> where [u8; N]: Sized {
    /// Doc with `// EXERCISE not_this`.
    // EXERCISE first
    #[inline(always)]
    pub(crate) fn first<F: Fn() -> u8>(f: F) -> Tile<{ N }> { r#"}"#; /* } */ é }
}
trait T {
    fn required(&self);
    // EXERCISE second
    fn second(&self) { "
// EXERCISE nor_this
" }
}
"##;

fn bodies(text: &str) -> Vec<(String, String)> {
    let source = Source::parse(text).unwrap();
    let body = |f: &Function| (f.marker.clone().unwrap(), text[f.body.clone()].replace('\r', ""));
    source.exercises().map(body).collect()
}

#[test]
fn markers_are_found_whatever_the_line_ends() {
    let found = bodies(AWKWARD);
    assert_eq!(found[0], ("first".to_owned(), r##"{ r#"}"#; /* } */ é }"##.to_owned()));
    assert_eq!((found.len(), found[1].0.as_str()), (2, "second"));
    assert_eq!(bodies(&AWKWARD.replace('\n', "\r\n")), found);
    assert_eq!(bodies(&format!("\u{feff}{AWKWARD}")), found);
}

#[test]
fn use_trees_are_flattened() {
    let source = Source::parse(AWKWARD).unwrap();
    let Kind::Use(imports) = &source.items[1].kind else { panic!("{:?}", source.items[1]) };
    let lines: Vec<_> =
        imports.iter().map(|import| (import.name.as_str(), import.line.as_str())).collect();
    assert_eq!(
        lines,
        [("a", "use a;"), ("d", "use a::b::c as d;"), ("use a::b::*", "use a::b::*;")]
    );
}

#[test]
fn a_misplaced_marker_is_an_error_with_its_line() {
    for rest in ["struct S;", "fn f();", "", "// EXERCISE y\nfn f() {}"] {
        let error = Source::parse(&format!("fn g() {{}}\n// EXERCISE x\n{rest}")).unwrap_err();
        assert!(error.to_string().starts_with("line 2: the marker of `x`"), "{error}");
    }
}

#[test]
fn no_fragment_or_depth_panics() {
    let cuts: Vec<usize> = AWKWARD.char_indices().map(|(at, _)| at).collect();
    for &at in &cuts {
        for text in [&AWKWARD[..at], &AWKWARD[at..]] {
            if let Ok(source) = Source::parse(text) {
                assert!(source.all_items().all(|item| text.get(item.span.clone()).is_some()));
            }
        }
    }
    let nested = |open: &str| format!("{}{}", open.repeat(50_000), "}".repeat(50_000));
    assert!(Source::parse(&nested("mod a {")).is_err());
    assert!(Source::parse(&format!("use {}; fn f() {}", nested("a::{"), nested("{"))).is_ok());
}

#[test]
fn parameters_are_found_among_generics_and_closures() {
    let signature =
        "fn f<F: Fn(u8) -> u8>(&mut self, mut a: Map<u8, u8>, (b, c):&(u8, u8), d: F,) ";
    let patterns: Vec<&str> = parameters(signature).into_iter().map(|at| &signature[at]).collect();
    assert_eq!(patterns, ["mut a", "(b, c)", "d"]);
}
