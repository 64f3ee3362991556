//! Files are written whole or not at all.

use std::fs;
use std::io::{Error, ErrorKind};

use forge::files::{create_atomically, write_atomically};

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
