//! Published models, from folders and from a hub that the test starts on this machine.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};

use forge::hub::{Client, Error, Message, Repo};
use forge::models::*;
use forge::prelude::*;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::models::{bert_json, llama_json};

struct Request {
    method: String,
    /// The last part of the path.
    file: String,
    headers: HashMap<String, String>,
}

/// A server that sends what `reply` makes of each request: its address, and those requests.
fn serve<R: AsRef<[u8]>>(
    mut reply: impl FnMut(&Request) -> R + Send + 'static,
) -> (String, Receiver<Request>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/", listener.local_addr().unwrap());
    let (log, requests) = channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let words: Vec<_> = lines[0].split(' ').collect();
            let headers = lines.iter().filter_map(|line| line.split_once(": "));
            let request = Request {
                method: words[0].into(),
                file: words[1].rsplit('/').next().unwrap().into(),
                headers: headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect(),
            };
            let response = reply(&request);
            _ = log.send(request);
            _ = stream.write_all(response.as_ref());
        }
    });
    (address, requests)
}

fn response(status: u16, headers: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
    )
}

/// A model at `commit` whose only file is `a.txt`, which is its own ETag.
fn model_at(commit: &str, text: &str, request: &Request) -> String {
    match request.file.as_str() {
        "a.txt" => response(200, &format!("X-Repo-Commit: {commit}\r\nETag: \"{text}\"\r\n"), text),
        _ => response(404, &format!("X-Repo-Commit: {commit}\r\n"), ""),
    }
}

fn client(address: &str, cache: &TempDir) -> Client {
    Client::from_env().endpoint(address).cache(cache).token(None).offline(false)
}

fn read_a(client: &Client) -> Result<String, Error> {
    Ok(fs::read_to_string(client.open("owner/model")?.file("a.txt")?)?)
}

fn count_files(path: &Path) -> usize {
    path.read_dir()
        .map_or(1, |entries| entries.map(|entry| count_files(&entry.unwrap().path())).sum())
}

#[test]
fn downloads_are_laid_out_as_in_python_and_follow_the_latest_commit() {
    let cache = tempdir().unwrap();
    let (address, requests) = serve(|request| model_at("c1", "first", request));
    let repo = client(&address, &cache).open("owner/model").unwrap();
    for _ in 0..2 {
        assert_eq!(repo.find("b.txt").unwrap(), None);
        assert!(repo.file("a.txt").unwrap().ends_with("snapshots/c1/a.txt"));
    }
    assert_eq!(
        Vec::from_iter(requests.try_iter().map(|asked| asked.method)),
        ["HEAD", "HEAD", "GET"]
    );
    let held = |path| fs::read_to_string(cache.path().join("models--owner--model").join(path));
    assert_eq!(held("refs/main").unwrap(), "c1");
    assert_eq!(held("snapshots/c1/a.txt").unwrap(), "first");
    assert_eq!(held(".no_exist/c1/b.txt").unwrap(), "");

    let (address, _) = serve(|request| model_at("c2", "second", request));
    assert_eq!(read_a(&client(&address, &cache)).unwrap(), "second");
    assert_eq!(read_a(&client(&address, &cache).offline(true).revision("c1")).unwrap(), "first");
}

#[test]
fn the_cache_stands_in_for_a_hub_that_is_down_or_not_to_be_asked() {
    let cache = tempdir().unwrap();
    let (address, requests) = serve(|request| model_at("c1", "first", request));
    let offline = client(&address, &cache).offline(true);
    assert!(read_a(&offline).unwrap_err().to_string().contains("HF_HUB_OFFLINE"));
    read_a(&client(&address, &cache)).unwrap();
    assert_eq!(read_a(&offline).unwrap(), "first");
    assert_eq!(requests.try_iter().count(), 2);

    let (address, _) = serve(|_| response(503, "", ""));
    let repo = client(&address, &cache).open("owner/model").unwrap();
    assert_eq!(repo.find("tokenizer_config.json").unwrap(), None);
    assert!(repo.file("a.txt").is_ok());
    assert!(repo.file("b.txt").unwrap_err().to_string().contains("503"));
}

#[test]
fn a_busy_hub_is_asked_again() {
    let mut statuses = [Some(429), None, Some(503)].into_iter();
    let (address, _) = serve(move |request| match statuses.next().flatten() {
        Some(status) => response(status, "", ""),
        None => model_at("c1", "first", request),
    });
    assert_eq!(read_a(&client(&address, &tempdir().unwrap())).unwrap(), "first");
}

#[test]
fn a_download_that_breaks_off_is_resumed_or_not_kept() {
    let breaking = |knows_ranges: bool| {
        serve(move |request| match request.headers.get("range") {
            Some(range) if knows_ranges => {
                response(206, "", &"0123456789"[range[6..7].parse().unwrap()..])
            }
            _ => model_at("c1", "0123456789", request).strip_suffix("456789").unwrap().into(),
        })
    };
    assert_eq!(read_a(&client(&breaking(true).0, &tempdir().unwrap())).unwrap(), "0123456789");
    let cache = tempdir().unwrap();
    let error = read_a(&client(&breaking(false).0, &cache)).unwrap_err().to_string();
    assert!(error.contains("breaking off after 4 bytes"), "{error}");
    assert_eq!(count_files(cache.path()), 0);
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_the_server_of_its_files() {
    let (storage, fetched) = serve(|_| response(200, "", "first"));
    let (address, _) = serve(move |request| match request.headers.get("authorization") {
        Some(token) if token == "Bearer made-up" => {
            let file = "X-Repo-Commit: c1\r\nX-Linked-Etag: \"e\"\r\nX-Linked-Size: 5";
            response(302, &format!("{file}\r\nLocation: {storage}e\r\n"), "")
        }
        _ => response(401, "", ""),
    });
    let cache = tempdir().unwrap();
    assert!(read_a(&client(&address, &cache)).unwrap_err().to_string().contains("HF_TOKEN"));
    let client = client(&address, &cache).token(Some("made-up\n"));
    assert_eq!(read_a(&client).unwrap(), "first");
    assert!(!fetched.recv().unwrap().headers.contains_key("authorization"));
    assert!(!format!("{client:?}").contains("made-up"));
}

#[test]
fn no_name_leads_out_of_the_cache_or_the_folder() {
    let cache = tempdir().unwrap();
    for (commit, etag) in [("../c1", "e"), ("c1", "../e")] {
        let (address, _) = serve(move |request| model_at(commit, etag, request));
        let client = client(&address, &cache);
        assert!(read_a(&client).unwrap_err().to_string().contains("not a hub"));
        for name in ["a/b/c", "../no such folder", "a--b", ""] {
            assert!(matches!(client.open(name), Err(Error::NotFound(_))), "{name}");
        }
    }
    assert_eq!(count_files(cache.path()), 0);
    let index = json!({"weight_map": {"w": "../w.safetensors"}});
    let (_folder, repo) = folder_with(&[("model.safetensors.index.json", index)]);
    assert!(repo.weights().unwrap_err().to_string().contains("no name for a file"));
}

/// A folder of these files. A string is written as it is, and anything else as JSON.
fn folder_with(files: &[(&str, Value)]) -> (TempDir, Repo) {
    let folder = tempdir().unwrap();
    for (name, contents) in files {
        let text = contents.as_str().map_or(contents.to_string(), String::from);
        fs::write(folder.path().join(name), text).unwrap();
    }
    let repo = Repo::open(&folder).unwrap();
    (folder, repo)
}

#[test]
fn shards_make_one_model_and_a_gap_in_them_is_named() {
    let model = Llama::new(&LlamaConfig::from_json(&llama_json().to_string()).unwrap()).unwrap();
    let state = model.state_dict();
    let shard = |key: &str| if key.contains("mlp") { "1.safetensors" } else { "2.bin" };
    let map: Value = state.keys().map(|key| (key, shard(key))).collect();
    let index = ("model.safetensors.index.json", json!({"weight_map": map}));
    let (folder, repo) = folder_with(&[("config.json", llama_json()), index]);
    let save = |name: &str, keep: &dyn Fn(&str) -> bool| {
        let mut part = state.clone();
        part.retain(|key, _| keep(key));
        forge::save(part, folder.path().join(name)).unwrap();
    };
    let fault = || repo.weights().unwrap_err().to_string();

    save("1.safetensors", &|key| key.contains("mlp"));
    assert!(fault().contains("has no 2.bin"));
    save("2.bin", &|_| true);
    assert!(fault().contains("in another shard too"));
    save("2.bin", &|key| key.contains("attn"));
    assert!(fault().contains("lm_head.weight is not in 2.bin"));
    save("2.bin", &|key| !key.contains("mlp"));
    assert_eq!(repo.model::<Llama>().unwrap().state_dict(), state);
}

#[test]
fn a_published_model_is_fetched_and_run_on_text() {
    let (folder, _) = folder_with(&[
        ("config.json", llama_json()),
        ("tokenizer_config.json", json!({"tokenizer_class": "GPT2Tokenizer"})),
        (
            "vocab.json",
            json!({"a": 0, "b": 1, "<|endoftext|>": 2, "c": 3, "d": 4, "e": 5, "ab": 6}),
        ),
        ("merges.txt", "a b".into()),
    ]);
    let original = Llama::new(&LlamaConfig::from_json(&llama_json().to_string()).unwrap()).unwrap();
    forge::save(original.state_dict(), folder.path().join("model.safetensors")).unwrap();
    let (address, _) =
        serve(move |Request { file, .. }| match fs::read(folder.path().join(file)) {
            Ok(body) => {
                let head = format!("X-Repo-Commit: c1\r\nETag: {file}\r\nConnection: close");
                let head =
                    format!("HTTP/1.1 200 OK\r\n{head}\r\nContent-Length: {}\r\n\r\n", body.len());
                [head.into_bytes(), body].concat()
            }
            Err(_) => response(404, "", "").into_bytes(),
        });

    let cache = tempdir().unwrap();
    let repo = client(&address, &cache).open("owner/model").unwrap();
    let ids = repo.tokenizer().unwrap().encode("cabe").unwrap();
    assert_eq!(ids, [3, 6, 5]);
    let logits = |model: &Llama| model.forward(&Tensor::new(ids.clone()).unsqueeze(0)).value();
    assert_eq!(logits(&repo.model().unwrap()), logits(&original));
    let rounding =
        (logits(&repo.llama_int8().unwrap()) - logits(&original)).abs().max().item::<f64>();
    assert!(rounding > 0.0 && rounding < 0.1, "{rounding}");
}

const VOCAB: &str = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nhi\nHi\n";

#[test]
fn the_files_beside_a_vocabulary_have_their_say() {
    let (_folder, repo) = folder_with(&[
        ("vocab.txt", format!("\u{feff}{}", VOCAB.replace('\n', "\r\n")).into()),
        ("tokenizer_config.json", json!({"do_lower_case": true})),
        ("added_tokens.json", json!({"zebra": 7})),
    ]);
    let tokenizer = repo.tokenizer().unwrap();
    assert_eq!(tokenizer.encode("Hi [MASK] Zebra yak").unwrap(), [2, 5, 4, 7, 1, 3]);
    assert_eq!(tokenizer.encode_truncated("Hi [MASK] Zebra", 4).unwrap(), [2, 5, 4, 3]);
    assert_eq!(tokenizer.tokenize("é hi").unwrap()[1].span, 3..5);
    assert_eq!((tokenizer.pad_id(), tokenizer.vocab_size()), (Some(0), 8));
}

#[test]
fn a_stream_gives_a_character_once_it_is_whole() {
    let (_folder, repo) = folder_with(&[
        ("config.json", json!({"model_type": "gpt2"})),
        ("vocab.json", json!({"a": 0, "Ã": 1, "©": 2})),
        ("merges.txt", "#version: 0.2\n".into()),
    ]);
    let tokenizer = repo.tokenizer().unwrap();
    assert_eq!(tokenizer.encode("aé").unwrap(), [0, 1, 2]);
    let mut stream = tokenizer.stream();
    assert_eq!([0, 1, 2, 0, 1].map(|id| stream.push(id).unwrap()), ["a", "", "é", "a", ""]);
    assert_eq!(stream.finish().unwrap(), "\u{fffd}");
}

#[test]
fn a_chat_template_is_run_with_python_s_strings_and_within_bounds() {
    let render = |template: &str| {
        let config = json!({"chat_template": template, "eos_token": {"content": "</s>"}});
        let (_folder, repo) = folder_with(&[("tokenizer_config.json", config)]);
        let messages = [Message::user(" <b>{{ 1 }} "), Message::assistant("Yes")];
        repo.chat_template()
            .and_then(|chat| chat.render(&messages, true))
            .map_err(|e| e.to_string())
    };
    let turns = "{% for m in messages %}\n{{ m.content.strip() + eos_token }}\n  {% endfor %}";
    assert_eq!(render(turns).unwrap(), "<b>{{ 1 }}</s>\nYes</s>\n");
    assert!(
        render("{{ raise_exception('roles alternate') }}").unwrap_err().contains("roles alternate")
    );
    assert!(render("{% if %}").unwrap_err().contains("tokenizer_config.json"));
    let endless = "{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}";
    assert!(render(endless).unwrap_err().contains("fuel"));
    let doubling = "{% set n = namespace(s='ab') %}{% for i in range(27) %}{% set n.s = n.s + n.s %}{% endfor %}";
    assert!(render(doubling).is_err());
}

#[test]
fn generation_takes_its_own_file_first_and_refuses_what_would_change_the_logits() {
    let ends = |files: &[(&str, Value)]| folder_with(files).1.generation().map(|g| g.end_tokens);
    let config = || ("config.json", json!({"model_type": "gpt2"}));
    assert_eq!(ends(&[config()]).unwrap(), [50256]);
    let own =
        ("generation_config.json", json!({"eos_token_id": [4, 9], "repetition_penalty": 1.0}));
    assert_eq!(ends(&[config(), own]).unwrap(), [4, 9]);
    let penalty = ("generation_config.json", json!({"repetition_penalty": 1.2}));
    assert!(ends(&[config(), penalty]).unwrap_err().to_string().contains("repetition_penalty"));
}

#[test]
fn a_timm_setting_that_the_weights_do_not_show_is_refused_by_name() {
    let load = |config: Value| {
        let (folder, repo) = folder_with(&[("config.json", config)]);
        let state = ResNet::new([1; 4], [2; 4], 3).state_dict();
        forge::save(state, folder.path().join("model.safetensors")).unwrap();
        repo.model::<ResNet>().map(drop).map_err(|error| error.to_string())
    };
    let with = |arguments| json!({"architecture": "resnet18", "global_pool": "max", "model_args": arguments});
    assert_eq!(
        load(with(json!({"act_layer": "relu", "drop_rate": 0.1, "layers": [1, 1, 1, 1]}))),
        Ok(())
    );
    for (key, value) in [
        ("act_layer", json!("gelu")),
        ("global_pool", json!("max")),
        ("output_stride", json!(16)),
        ("aa_layer", json!("avg")),
        ("a_later_argument", json!(1)),
    ] {
        assert!(load(with(json!({key: value}))).unwrap_err().contains(key));
    }
    assert!(load(json!({"architecture": "resnetblur18"})).unwrap_err().contains("resnetblur18"));
}

#[test]
fn a_fine_tuned_bert_opens_again_and_spares_its_original() {
    let (folder, repo) = folder_with(&[("config.json", bert_json()), ("vocab.txt", VOCAB.into())]);
    let tagger = BertForTokenClassification::new(&repo.config(BertConfig::from_json).unwrap());
    forge::save(tagger.unwrap().state_dict(), folder.path().join("model.safetensors")).unwrap();
    let labels = ["no", "yes"].map(String::from);
    let model = repo.text_classifier(&labels).unwrap();

    assert!(repo.save_fine_tuned(&model, &labels, folder.path().join(".")).is_err());
    assert!(repo.model::<BertForTokenClassification>().is_ok());
    repo.save_fine_tuned(&model, &labels, folder.path().join("tuned")).unwrap();
    let tuned = Repo::open(folder.path().join("tuned")).unwrap();
    let again: BertForSequenceClassification = tuned.model().unwrap();
    assert_eq!(again.state_dict(), model.state_dict());
    assert_eq!(tuned.config(BertConfig::from_json).unwrap().id2label, labels);
    assert_eq!(tuned.tokenizer().unwrap().encode("Hi").unwrap(), [2, 6, 3]);
    assert!(tuned.model::<BertForTokenClassification>().is_err());
}
