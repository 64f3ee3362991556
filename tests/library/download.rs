//! Fetching MNIST, from a server that the test starts on this machine.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};

use forge::data::{Error, mnist};

use crate::data::gzipped;

/// Sends what `reply` makes of each file. Returns the address, and the names that were asked for.
fn serve(reply: fn(Vec<u8>) -> Vec<u8>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/", listener.local_addr().unwrap());
    let (asked, names) = channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let name = request[0].split(' ').nth(1).unwrap().rsplit('/').next().unwrap();
            let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/mnist").join(name);
            _ = asked.send(name.to_string());
            _ = stream.write_all(&reply(std::fs::read(file).unwrap()));
        }
    });
    (address, names)
}

fn ok(body: Vec<u8>) -> Vec<u8> {
    let head =
        format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    [head.into_bytes(), body].concat()
}

#[test]
fn only_the_missing_files_are_fetched() {
    let ((address, asked), parent) = (serve(ok), tempfile::tempdir().unwrap());
    let folder = parent.path().join("a new folder");
    mnist::download_from(&address, &folder).unwrap();
    assert_eq!(asked.try_iter().count(), 4);

    std::fs::remove_file(folder.join("t10k-labels-idx1-ubyte.gz")).unwrap();
    mnist::download_from(&address, &folder).unwrap();
    assert_eq!(Vec::from_iter(asked.try_iter()), ["t10k-labels-idx1-ubyte.gz"]);
    assert_eq!(mnist::test(&folder).unwrap().labels().shape(), [10_000]);
}

#[test]
fn a_bad_reply_is_explained_and_leaves_no_file() {
    let refused = |cause: &str, reply| {
        let ((address, _), folder) = (serve(reply), tempfile::tempdir().unwrap());
        let error = mnist::download_from(&address, folder.path()).unwrap_err();
        assert!(matches!(error, Error::Download { .. }), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    };
    refused("404", |_| b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n".into());
    refused("HTML page", |_| ok(b"<html>Sign in to this network</html>".into()));
    refused("checksum", |_| ok(gzipped(&[0, 0, 8, 1, 0, 0, 0, 1, 7])));
    refused("cut short", |file| ok(file[..1000].into()));
    refused("train-images", |file| ok(file)[..1000].into());
}

/// A test cannot change its own environment, so this one runs itself again in another.
#[test]
fn the_proxy_that_the_environment_names_is_used() {
    if let Ok(mirror) = std::env::var("FORGE_TEST_MIRROR") {
        return mnist::download_from(&mirror, tempfile::tempdir().unwrap()).unwrap();
    }
    let ((mirror, direct), (proxy, proxied)) = (serve(ok), serve(ok));
    let run = std::process::Command::new(std::env::current_exe().unwrap())
        .arg("the_proxy_that_the_environment_names_is_used")
        .envs([("FORGE_TEST_MIRROR", &*mirror), ("http_proxy", &proxy), ("no_proxy", "")])
        .output();
    assert!(run.unwrap().status.success());
    assert_eq!((direct.try_iter().count(), proxied.try_iter().count()), (0, 4));
}
