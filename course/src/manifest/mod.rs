//! The changes to `Cargo.toml` for a student's copy and for scratch builds.

mod prune;

use anyhow::{Context, Result};
use forge_harness::syllabus::Syllabus;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use crate::tree::{Tree, is_under};

const ROOT: &str = "Cargo.toml";
const HARNESS: &str = "course/harness/Cargo.toml";

/// What an unwritten exercise leaves unused: its parameters, and its imports and helpers.
const EXPECTED_WARNINGS: [&str; 5] =
    ["dead_code", "unused_imports", "unused_macros", "unused_mut", "unused_variables"];

/// Leaves only the targets and the dependencies that a student's copy has a use for.
pub fn for_student(files: &mut Tree, syllabus: &Syllabus) -> Result<()> {
    let mut kept = files.clone();
    edit(files, ROOT, |manifest| prune::prune(manifest, &mut kept))?;
    files.retain(|path| kept.get(path).is_some());

    let users: Vec<String> =
        files.rust_files("").into_iter().filter(|path| !is_under(path, "course")).collect();
    let code: String = users.iter().map(|path| files.text(path)).collect::<Result<_>>()?;
    edit(files, ROOT, |manifest| {
        manifest.remove("bench");
        manifest["test"] = Item::ArrayOfTables(ArrayOfTables::new());
        for week in &syllabus.weeks {
            add_suite(manifest, &week.suite(), &format!("tests/{}.rs", week.suite()));
        }
        manifest["package"]["publish"] = value(false);
        // The examples in doc comments would fail until the last week.
        table(manifest, "lib")["doctest"] = value(false);
        for lint in EXPECTED_WARNINGS {
            table(table(manifest, "lints"), "rust")[lint] = value("allow");
        }
        let dependencies = table(manifest, "dev-dependencies");
        let names = dependencies.iter().map(|(name, _)| name.to_owned());
        let unused: Vec<String> =
            names.filter(|name| !code.contains(&format!("{}::", name.replace('-', "_")))).collect();
        for name in &unused {
            table(manifest, "dev-dependencies").remove(name);
            if !table(manifest, "dependencies").contains_key(name) {
                table(table(table(manifest, "profile"), "dev"), "package").remove(name);
            }
        }
    })
}

/// Prepares a scratch build that shares its dependencies with the repository's own builds.
///
/// Cargo tells packages apart by name and version, so `tag` goes into the versions.
pub fn for_stage(files: &mut Tree, tag: &str) -> Result<()> {
    for path in [ROOT, HARNESS] {
        edit(files, path, |manifest| {
            let version =
                manifest["package"].get("version").and_then(Item::as_str).unwrap_or("0.0.0");
            manifest["package"]["version"] = value(format!("{version}+{tag}"));
        })?;
    }
    Ok(())
}

/// Makes a workspace for the course tool alone, around an empty library.
pub fn for_tool_alone(files: &mut Tree) -> Result<()> {
    files.insert("src/lib.rs", "");
    let mut present = files.clone();
    edit(files, ROOT, |manifest| {
        manifest.retain(|key, _| ["package", "profile", "workspace"].contains(&key));
        table(manifest, "package").remove("default-run");
        prune::prune(manifest, &mut present);
    })
}

/// Drops the commands, which cargo would build along with every suite.
pub fn without_binaries(files: &mut Tree) -> Result<()> {
    edit(files, ROOT, |manifest| {
        manifest.remove("bin");
        manifest["package"]["autobins"] = value(false);
        table(manifest, "package").remove("default-run");
    })
}

/// Lets the library call the harness, for the switch between variants.
pub fn with_switch(files: &mut Tree) -> Result<()> {
    edit(files, ROOT, |manifest| {
        table(manifest, "dependencies")["forge-harness"]["path"] = value("course/harness")
    })
}

/// Adds the suite at `path` as the test target `name`.
pub fn with_suite(files: &mut Tree, name: &str, path: &str) -> Result<()> {
    edit(files, ROOT, |manifest| add_suite(manifest, name, path))
}

fn add_suite(manifest: &mut Table, name: &str, path: &str) {
    let suite =
        Table::from_iter([("name", value(name)), ("path", value(path)), ("harness", value(false))]);
    if let Some(suites) = manifest["test"].as_array_of_tables_mut() {
        suites.push(suite);
    }
}

fn edit(files: &mut Tree, path: &str, change: impl FnOnce(&mut Table)) -> Result<()> {
    let mut manifest: DocumentMut = files.text(path)?.parse().context(path.to_owned())?;
    manifest
        .get("package")
        .and_then(Item::as_table)
        .with_context(|| format!("{path} has no [package]"))?;
    change(manifest.as_table_mut());
    files.insert(path, manifest.to_string());
    Ok(())
}

/// The table at `key`. One that has to be made is not written out while it is empty.
fn table<'a>(parent: &'a mut Table, key: &str) -> &'a mut Table {
    let item = &mut parent[key];
    if !item.is_table() {
        let mut made = std::mem::take(item).into_table().unwrap_or_default();
        made.set_implicit(true);
        *item = Item::Table(made);
    }
    item.as_table_mut().expect("it was just made a table")
}
