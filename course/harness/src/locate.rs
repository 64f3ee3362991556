//! Finds the exercises in `src/` line by line, which works even while the code does not compile.

use std::fs;
use std::ops::Range;
use std::path::Path;

/// The name in a marker line, `// EXERCISE name`.
pub fn marker(line: &str) -> Option<&str> {
    line.trim().strip_prefix("// EXERCISE ").map(str::trim)
}

/// The body that an exercise has until a student writes it.
pub fn placeholder(exercise: &str) -> String {
    format!("todo!(\"exercise {exercise}\")")
}

/// A source file that has exercises.
pub struct Marked {
    /// Its path from the root of the crate.
    pub path: String,
    /// Its lines.
    pub lines: Vec<String>,
    /// Each exercise's name and lines, from its marker to its closing brace.
    pub exercises: Vec<(String, Range<usize>)>,
}

/// All the source files that have exercises.
pub struct Sources(pub Vec<Marked>);

impl Sources {
    /// Reads them from the crate at `root`, and skips what cannot be read.
    pub fn read(root: &Path) -> Self {
        let (mut files, mut pending) = (Vec::new(), vec!["src".to_owned()]);
        while let Some(path) = pending.pop() {
            if let Ok(entries) = fs::read_dir(root.join(&path)) {
                pending.extend(
                    entries
                        .flatten()
                        .map(|entry| format!("{path}/{}", entry.file_name().display())),
                );
            } else if let (true, Ok(text)) =
                (path.ends_with(".rs"), fs::read_to_string(root.join(&path)))
            {
                files.push(Marked::new(path, &text));
            }
        }
        files.retain(|file| !file.exercises.is_empty());
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Self(files)
    }

    /// The file and line of an exercise.
    pub fn place(&self, exercise: &str) -> String {
        self.find(exercise)
            .map_or_else(String::new, |(file, lines)| format!("{}:{}", file.path, lines.start + 1))
    }

    /// Whether an exercise still has its placeholder.
    pub fn is_unwritten(&self, exercise: &str) -> bool {
        let placeholder = placeholder(exercise);
        let holds_it = |line: &String| line.trim_start().starts_with(&placeholder);
        self.find(exercise).is_some_and(|(file, lines)| file.lines[lines].iter().any(holds_it))
    }

    fn find(&self, exercise: &str) -> Option<(&Marked, Range<usize>)> {
        self.0.iter().find_map(|file| {
            Some((file, file.exercises.iter().find(|(name, _)| name == exercise)?.1.clone()))
        })
    }
}

impl Marked {
    fn new(path: String, text: &str) -> Self {
        let lines: Vec<String> = text.lines().map(str::to_owned).collect();
        let exercise = |(start, line): (usize, &String)| {
            let name = marker(line)?;
            let closing = format!("{}}}", &line[..line.len() - line.trim_start().len()]);
            let ends = |line: &String| line.trim_end() == closing || marker(line).is_some();
            let end = lines[start + 1..]
                .iter()
                .position(ends)
                .map_or(lines.len(), |length| start + 1 + length);
            Some((name.to_owned(), start..end))
        };
        let exercises = lines.iter().enumerate().filter_map(exercise).collect();
        Self { path, lines, exercises }
    }
}
