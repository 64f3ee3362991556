//! Rust source with exercise markers, as a student might leave it.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(source) = forge_course::source::Source::parse(text) else { return };
    for exercise in source.exercises() {
        assert!(text[exercise.signature.clone()].starts_with("fn"));
        let body = &text[exercise.body.clone()];
        assert!(body.starts_with('{') && body.ends_with('}'));
    }
});
