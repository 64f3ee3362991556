//! Files are written whole or not at all.

use std::fs;
use std::io::{Error, ErrorKind};

use forge::files::{create_atomically, write_atomically};
use forge::viz::{History, Report, curves};

use crate::{assert_refused, filled};

#[test]
fn a_write_that_fails_halfway_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a file");
    fs::write(&path, "old").unwrap();
    let result = write_atomically(&path, |file| {
        file.write_all(&[0; 1 << 17])?;
        assert_eq!(fs::read(&path)?, b"old");
        Err(Error::from(ErrorKind::StorageFull))
    });
    assert_eq!(result.unwrap_err().kind(), ErrorKind::StorageFull);
    let refused = create_atomically(&path, |file| file.write_all(b"new"));
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_killed_writers_draft_is_cleared_away_but_a_live_one_is_not() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(".abcdef.forge-partial"), "half a file").unwrap();
    let outer = write_atomically(folder.path().join("outer"), |file| {
        file.write_all(&[0; 1 << 17])?;
        write_atomically(folder.path().join("inner"), |file| file.write_all(b"inner"))
    });
    outer.unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

#[cfg(unix)]
#[test]
fn links_and_permissions_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let (target, link) = (folder.path().join("target"), folder.path().join("link"));
    fs::write(&target, "old").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, &link).unwrap();
    write_atomically(&link, |file| file.write_all(b"new")).unwrap();
    assert_eq!(fs::read(&target).unwrap(), b"new");
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[cfg(unix)]
#[test]
fn a_draft_is_never_more_open_than_its_target() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("private");
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    let mut modes = Vec::new();
    let result = write_atomically(&path, |_| {
        for entry in folder.path().read_dir()? {
            modes.push(entry?.metadata()?.permissions().mode() & 0o777);
        }
        Ok(())
    });
    assert_eq!((result.ok(), modes), (Some(()), vec![0o600; 2]));
}

#[cfg(unix)]
#[test]
fn a_link_to_a_file_that_is_yet_to_be_written_is_followed() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("target", folder.path().join("link")).unwrap();
    write_atomically(folder.path().join("link"), |file| file.write_all(b"new")).unwrap();
    assert_eq!(fs::read(folder.path().join("target")).unwrap(), b"new");
}

#[test]
fn a_file_that_is_open_elsewhere_is_replaced_with_or_without_waiting_for_the_disk() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a file");
    for sync in [false, true] {
        assert_eq!(forge::files::set_sync(sync), !sync);
        fs::write(&path, "old").unwrap();
        let reader = fs::File::open(&path).unwrap();
        write_atomically(&path, |file| file.write_all(b"new")).unwrap();
        assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
        assert_eq!(fs::read(&path).unwrap(), b"new");
    }
}

#[test]
fn the_name_of_a_format_that_is_not_written_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let weights = forge::dict! { "w" => filled(&[1], 0.0) };
    for name in ["model.onnx", "model.GGUF", "model.h5", "model.json", "model.pt.gz"] {
        assert_refused(forge::save(&weights, at(name)), &[name, "name the file .pt"]);
    }
    let mut history = History::new("epoch");
    history.record(1, &[("loss", 0.5)]);
    let picture = curves(&history, &["loss"]);
    assert_refused(picture.save(at("a.png")), &[".png", "name the file .svg"]);
    assert_refused(history.save(at("a.xlsx")), &[".xlsx", "name the file .csv"]);
    assert_refused(Report::new("").save(at("a.pdf")), &[".pdf", "name the file .html"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    for name in ["model", "model.pth.tar", "model.ckpt", "model.bin", "epoch.3"] {
        forge::save(&weights, at(name)).unwrap();
    }
    history.save(at("log.txt")).unwrap();
}
