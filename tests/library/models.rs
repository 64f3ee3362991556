//! Whole networks: against `transformers` and timm, and on configs that are wrong.

use forge::models::*;
use forge::prelude::*;
use serde_json::{Value, json};

use crate::pytorch::{PyTorch, each, indices, table};

fn gpt_json() -> Value {
    json!({"vocab_size": 7, "n_positions": 6, "n_embd": 4, "n_layer": 2, "n_head": 2})
}

pub fn bert_json() -> Value {
    json!({"vocab_size": 7, "max_position_embeddings": 6, "hidden_size": 4, "num_hidden_layers": 2,
           "num_attention_heads": 2, "intermediate_size": 5, "num_labels": 3})
}

pub fn llama_json() -> Value {
    json!({"vocab_size": 7, "hidden_size": 8, "intermediate_size": 5, "num_hidden_layers": 2,
           "num_attention_heads": 4, "num_key_value_heads": 2})
}

/// `json` with some more settings.
fn with(mut json: Value, more: Value) -> String {
    json.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json.to_string()
}

pub fn gpt_config() -> GptConfig {
    GptConfig::from_json(&gpt_json().to_string()).unwrap()
}

fn bert_config() -> BertConfig {
    BertConfig::from_json(&bert_json().to_string()).unwrap()
}

/// GPT-2's keys in `transformers`' order. Entry `i` holds `sin((100 i + place)²)`.
fn gpt2_weights() -> StateDict {
    let mut shapes = vec![("wte.weight".into(), vec![7, 4]), ("wpe.weight".into(), vec![6, 4])];
    let parts: [(_, &[usize]); 6] = [
        ("ln_1", &[4]),
        ("attn.c_attn", &[4, 12]),
        ("attn.c_proj", &[4, 4]),
        ("ln_2", &[4]),
        ("mlp.c_fc", &[4, 16]),
        ("mlp.c_proj", &[16, 4]),
    ];
    let blocks = (0..2).flat_map(|i| parts.map(|(name, shape)| (format!("h.{i}.{name}"), shape)));
    for (name, shape) in blocks.chain([("ln_f".into(), &[4][..])]) {
        shapes.push((format!("{name}.weight"), shape.to_vec()));
        shapes.push((format!("{name}.bias"), shape[shape.len() - 1..].to_vec()));
    }
    let entry = |(i, (key, shape)): (usize, (String, Vec<usize>))| {
        let places = Array::arange(0, shape.iter().product::<usize>()) + 100 * i;
        (format!("transformer.{key}"), places.to(DType::F64).square().sin().reshape(&shape))
    };
    shapes.into_iter().enumerate().map(entry).collect()
}

#[test]
fn gpt2_matches_pytorch() {
    fn logits(ids: &Tensor, like: &Tensor) -> Tensor {
        let mut weights = gpt2_weights();
        weights.insert("transformer.h.0.attn.bias", Array::ones(&[1, 1, 6, 6]));
        let model = Gpt::from_pretrained(&gpt_config(), weights).unwrap();
        model.to(like.dtype()).forward(ids).detach()
    }
    PyTorch::answers("gpt2").agrees(
        &[vec![indices(7, &[2, 5]), Array::scalar(0.0)]],
        table!([a, b]: "from transformers import GPT2Config as C, GPT2LMHeadModel as M; \
            m = M(C(vocab_size=7, n_positions=6, n_embd=4, n_layer=2, n_head=2)).eval(); \
            [p.data.copy_((torch.arange(p.numel()) + 100 * i).double().square().sin().view_as(p)) \
            for i, p in enumerate(m.parameters())]; \
            m.to(b.dtype)(a).logits.detach()" => logits(a, b)),
    );
}

#[test]
fn bert_matches_pytorch() {
    let pytorch = &mut PyTorch::answers("bert");
    let build = |class| {
        format!("import transformers as t; t.{class}(t.BertConfig(**{})).eval()", bert_json())
    };
    let padding = Array::from([[0i64, 0, 0, 0, 0], [0, 0, 0, 1, 1]]).eq(1);
    let inputs = [vec![indices(7, &[2, 5]), indices(2, &[5, 2]).t(), padding]];
    let mask = |x: &[Tensor]| AttentionMask::none().key_padding(&x[2]);
    pytorch.module(
        (&build("BertModel"), || BertModel::new(&bert_config()).unwrap()),
        ("m(a, token_type_ids=b, attention_mask=~c)[:2]", |m, x| {
            let states = m.eval().forward_with(&x[0], Some(&x[1]), &mask(x));
            (states.clone(), m.pool(&states).unwrap())
        }),
        &inputs,
    );
    pytorch.module(
        (&build("BertForTokenClassification"), || {
            BertForTokenClassification::new(&bert_config()).unwrap()
        }),
        ("m(a).logits", |m, x| m.eval().forward(&x[0])),
        &inputs,
    );
}

#[test]
fn resnet_matches_pytorch() {
    let build = "from timm.models.resnet import BasicBlock, ResNet; \
                 ResNet(BasicBlock, (1, 2, 1, 1), 3, channels=(2, 3, 3, 4))";
    PyTorch::answers("resnet").module(
        (build, || ResNet::new([1, 2, 1, 1], [2, 3, 3, 4], 3)),
        ("m.eval()(a).detach()", |m, x| m.eval().forward(&x[0]).detach()),
        &each(&[&[1, 3, 35, 9]]),
    );
}

pub fn translator() -> Translator {
    let mut config = TranslatorConfig::new(5, 6);
    (config.d_model, config.nhead, config.num_layers, config.dim_feedforward) = (4, 2, 1, 3);
    Translator::new(&config).unwrap()
}

#[test]
fn translator_matches_pytorch() {
    let build = "t = nn.Transformer(4, 2, 1, 1, 3, 0.0, batch_first=True, norm_first=True); \
        nn.ModuleDict(dict(source_tokens=nn.Embedding(5, 4), target_tokens=nn.Embedding(6, 4), \
        encoder=t.encoder.layers, encoder_norm=t.encoder.norm, decoder=t.decoder.layers, \
        decoder_norm=t.decoder.norm, head=nn.Linear(4, 6)))";
    let code = "p = torch.arange(3).double()[:, None] / torch.tensor([1, 100]); \
        p = torch.stack([p.sin(), p.cos()], 2).flatten(1).float(); \
        x = m.encoder_norm(m.encoder[0](2 * m.source_tokens(a) + p, None, a == 0)); \
        y = m.decoder[0](2 * m.target_tokens(b[:, :-1]) + p, x, torch.ones(3, 3).triu(1) > 0, \
        memory_key_padding_mask=a == 0); \
        F.cross_entropy(m.head(m.decoder_norm(y)).mT, b[:, 1:], ignore_index=0)";
    PyTorch::answers("translator").module(
        (build, translator),
        (code, |m, x| m.loss(&x[0], &x[1])),
        &[vec![[[3i64, 4, 2], [4, 2, 0]].into(), [[1i64, 5, 2, 0], [1, 3, 4, 2]].into()]],
    );
}

#[test]
fn published_berts_load_despite_old_names_and_unused_parts() {
    let tagger = BertForTokenClassification::new(&bert_config()).unwrap();
    let state = tagger.eval().state_dict();
    let old_name =
        |key: &str| key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
    let mut old: StateDict = state.iter().map(|(key, x)| (old_name(key), x.clone())).collect();
    old.insert("bert.embeddings.position_ids", Array::arange(0, 6));
    old.insert("bert.pooler.dense.weight", Array::zeros(&[4, 4]));
    old.insert("bert.pooler.dense.bias", Array::zeros(&[4]));

    let loaded = BertForTokenClassification::from_pretrained(&bert_config(), old.clone()).unwrap();
    let bare = BertModel::from_pretrained(&bert_config(), old.clone()).unwrap();
    let ids = Tensor::new(indices(7, &[2, 5]));
    assert_eq!(loaded.forward(&ids).value(), tagger.forward(&ids).value());
    assert_eq!(bare.forward(&ids).value(), tagger.bert.forward(&ids).value());

    assert!(bert_config().check_weights(&state).is_ok());
    assert!(bert_config().check_weights(&tagger.bert.state_dict()).is_ok());
    assert!(matches!(bert_config().check_weights(&old), Err(Error::Weights(_))));
}

#[test]
fn a_resnet_takes_its_size_from_its_weights() {
    let mut state = ResNet::new([1, 2, 1, 3], [2, 3, 3, 4], 5).state_dict();
    assert_eq!(ResNet::from_pretrained(state.clone()).unwrap().state_dict(), state);
    state.insert("layer2.0.bn1.weight", Array::zeros(&[100_000]));
    assert!(matches!(ResNet::from_pretrained(state), Err(Error::Config(_))));
    assert!(matches!(ResNet::from_pretrained(gpt2_weights()), Err(Error::Config(_))));
}

#[test]
fn a_wrong_setting_is_named() {
    type Read = fn(&str) -> Option<Error>;
    let readers: [(_, Read); 2] = [
        (gpt_json(), |text| GptConfig::from_json(text).err()),
        (bert_json(), |text| BertConfig::from_json(text).err()),
    ];
    for (good, read) in readers {
        let fault = |key: &str, value: Value| {
            let mut json = good.clone();
            json[key] = value;
            read(&json.to_string()).unwrap_or_else(|| panic!("{json} passes")).to_string()
        };
        for key in good.as_object().unwrap().keys() {
            for value in [json!(-1), json!(2.5), json!("4"), json!(null)] {
                assert!(fault(key, value).contains(key));
            }
            let too_few = (key != "num_hidden_layers").then_some(0);
            for size in [1 << 40, u64::MAX].into_iter().chain(too_few) {
                assert!(!fault(key, size.into()).is_empty());
            }
        }
        assert!(fault("model_type", "t5".into()).contains("t5"));
        assert!(["", "[]", "{\"a\":"].iter().all(|text| read(text).is_some()));
        assert!(read(&format!("\u{feff}{good}\r\n")).is_none());
    }
    let gap = BertConfig::from_json(r#"{"id2label": {"0": "O", "2": "B"}}"#).unwrap_err();
    assert!(gap.to_string().contains("lacks 1"));
}

#[test]
fn a_config_far_larger_than_its_weights_is_refused_before_it_is_built() {
    let fault = Gpt::from_pretrained(&GptConfig::default(), gpt2_weights()).err().unwrap();
    assert!(fault.to_string().contains("the weights hold only 548"), "{fault}");
}

#[test]
fn the_sequence_classifier_matches_pytorch() {
    let build = format!(
        "import transformers as t; t.BertForSequenceClassification(t.BertConfig(**{})).eval()",
        bert_json()
    );
    let padding = Array::from([[0i64, 0, 0, 0, 0], [0, 0, 0, 1, 1]]).eq(1);
    PyTorch::answers("bert_sequence").module(
        (&build, || BertForSequenceClassification::new(&bert_config()).unwrap()),
        ("m(a, attention_mask=~b).logits", |m, x| {
            m.eval().forward_with(&x[0], None, &AttentionMask::none().key_padding(&x[1]))
        }),
        &[vec![indices(7, &[2, 5]), padding]],
    );
}

#[test]
fn a_bottleneck_resnet_takes_its_size_from_its_weights() {
    let state = ResNet::bottleneck([1, 2, 1, 1], [2, 16, 3, 4], 5).state_dict();
    assert_eq!(ResNet::from_pretrained(state.clone()).unwrap().state_dict(), state);
}

#[test]
fn settings_mean_what_they_do_in_transformers() {
    let gpt = |more| GptConfig::from_json(&with(gpt_json(), more));
    assert_eq!(gpt(json!({"num_attention_heads": 4})).unwrap().n_head, 4);
    assert_eq!(gpt(json!({})).unwrap().eos_token_id, Some(50256));
    assert_eq!(gpt(json!({"eos_token_id": null})).unwrap().eos_token_id, None);
    let listed = gpt(json!({"eos_token_id": [3, 5]})).unwrap();
    assert_eq!((listed.eos_token_id, listed.other_eos_token_ids), (Some(3), vec![5]));
    assert_eq!(gpt(json!({"model_type": "gpt2", "resid_pdrop": 0})).unwrap().attn_pdrop, Some(0.1));

    let bert = |more| BertConfig::from_json(&with(bert_json(), more));
    let llama = |more| LlamaConfig::from_json(&with(llama_json(), more));
    for (name, fault) in [
        ("is_causal", gpt(json!({"is_causal": false})).unwrap_err()),
        ("is_causal", bert(json!({"is_causal": true})).unwrap_err()),
        ("add_cross_attention", bert(json!({"add_cross_attention": true})).unwrap_err()),
        ("quantization_config", llama(json!({"quantization_config": {"bits": 4}})).unwrap_err()),
        ("yarn", llama(json!({"rope_scaling": {"type": "yarn", "factor": 2}})).unwrap_err()),
        ("num_key_value_heads", llama(json!({"num_key_value_heads": 3})).unwrap_err()),
        ("num_attention_heads", llama(json!({"num_attention_heads": 0})).unwrap_err()),
        ("vocab_size", llama(json!({"vocab_size": u64::MAX})).unwrap_err()),
    ] {
        assert!(fault.to_string().contains(name), "{fault}");
    }
}

#[test]
fn each_dropout_has_its_own_rate() {
    let ids = Tensor::new(indices(7, &[2, 5]));
    let is_noisy = |model: &dyn Forward| model.forward(&ids).value() != model.forward(&ids).value();
    let gpt = |resid, embd, attn| {
        let rates = json!({"resid_pdrop": resid, "embd_pdrop": embd, "attn_pdrop": attn});
        is_noisy(&Gpt::new(&GptConfig::from_json(&with(gpt_json(), rates)).unwrap()).unwrap())
    };
    assert!(!gpt(0.0, 0.0, 0.0) && gpt(0.5, 0.0, 0.0) && gpt(0.0, 0.5, 0.0) && gpt(0.0, 0.0, 0.5));

    let mut config = bert_config();
    (config.hidden_dropout_prob, config.attention_probs_dropout_prob) = (0.0, 0.0);
    for rate in [None, Some(0.5)] {
        config.classifier_dropout = rate;
        assert_eq!(is_noisy(&BertForTokenClassification::new(&config).unwrap()), rate.is_some());
        assert_eq!(is_noisy(&BertForSequenceClassification::new(&config).unwrap()), rate.is_some());
    }
}

fn tied_llama() -> Llama {
    let json = with(llama_json(), json!({"tie_word_embeddings": true, "pad_token_id": -1}));
    Llama::new(&LlamaConfig::from_json(&json).unwrap()).unwrap()
}

#[test]
fn llama_matches_pytorch() {
    // `transformers` works out the norms and the rotations in f32, so only f32 is compared.
    fn logits(ids: &Tensor) -> Tensor {
        let model =
            Llama::new(&LlamaConfig::from_json(&llama_json().to_string()).unwrap()).unwrap();
        for (i, parameter) in model.parameters().iter().enumerate() {
            let places = Tensor::arange(0, parameter.numel()) + 100 * i;
            no_grad(|| {
                parameter.copy_(&places.to(DType::F64).square().sin().reshape(parameter.shape()))
            });
        }
        model.forward(ids).detach()
    }
    PyTorch::answers("llama").agrees(
        &[vec![indices(7, &[2, 5])]],
        table!([a]: "from transformers import LlamaConfig as C, LlamaForCausalLM as M; \
            m = M(C(vocab_size=7, hidden_size=8, intermediate_size=5, num_hidden_layers=2, \
            num_attention_heads=4, num_key_value_heads=2)).float().eval(); \
            [p.data.copy_((torch.arange(p.numel()) + 100 * i).double().square().sin().view_as(p)) \
            for i, p in enumerate(m.parameters())]; \
            m(a).logits.detach()" => logits(a)),
    );
}

#[test]
fn a_llama_s_cache_changes_nothing() {
    use forge::models::decode::Decoder;

    let (model, ids) = (tied_llama(), Tensor::new(indices(7, &[2, 9])));
    let (all, mut decoder) = (model.to(DType::F64).forward(&ids), model.decoder());
    for (start, end) in [(0, 3), (3, 4), (4, 8), (8, 9)] {
        let error = decoder.feed(&ids.slice(1, start..end)) - all.select(1, end - 1);
        assert!(error.abs().max().item::<f64>() < 1e-12);
    }
}

#[test]
fn a_llama_loads_strictly_and_stays_tied() {
    let model = tied_llama();
    let load = |change: &dyn Fn(&mut StateDict)| {
        let mut state = model.state_dict();
        change(&mut state);
        Llama::from_pretrained(model.config(), state).map_err(|error| error.to_string())
    };
    for absent in ["", "lm_head.weight", "model.embed_tokens.weight"] {
        let loaded = load(&|state| drop(state.remove(absent))).unwrap();
        assert_eq!(loaded.state_dict(), model.state_dict());
        assert_eq!(loaded.num_parameters(), model.num_parameters());
    }
    assert!(
        load(&|state| drop(state.remove("model.norm.weight"))).err().unwrap().contains("missing")
    );
    for (key, cause) in
        [("model.norm.weight", "[7, 8]"), ("extra", "unexpected"), ("lm_head.weight", "differs")]
    {
        let fault = load(&|state| drop(state.insert(key, Array::ones(&[7, 8])))).err().unwrap();
        assert!(fault.contains(key) && fault.contains(cause), "{fault}");
    }
}

#[test]
fn every_network_can_be_reached_by_path_hooked_and_copied() {
    fn check<M: Module>(mut model: M, path: &str, forward: impl Fn(&M) -> Tensor) {
        let before = forward(model.eval()).value();
        let mut copy = model.deep_copy().unwrap();
        assert_eq!(forward(&copy).value(), before, "{path}");
        assert_eq!(copy.num_parameters(), model.num_parameters());

        let sizes = model.get_submodule(path).unwrap().parameters()[0].shape().to_vec();
        copy.set_submodule(path, Linear::new(sizes[1], sizes[0])).unwrap();
        assert_ne!(forward(&copy).value(), before, "{path}");
        assert_eq!(forward(&model).value(), before, "{path}");

        let names: Vec<String> = model.named_modules().into_iter().map(|(name, _)| name).collect();
        for name in names {
            assert!(model.get_submodule_mut(&name).is_ok(), "{name}");
        }
        let _hook = model.register_forward_hook(Box::new(|y: &Tensor| Some(y + 1))).unwrap();
        assert_eq!(forward(&model).value(), before + 1, "{path}");
    }
    let ids = Tensor::new(indices(5, &[2, 5]));
    let (digits, photos) = (Tensor::randn(&[2, 1, 28, 28]), Tensor::randn(&[1, 3, 8, 8]));
    check(Mlp::new(&[784, 4, 2]), "layers.2", |m| m.forward(&digits));
    check(Cnn::new(4, 2), "classifier.4", |m| m.forward(&digits));
    check(ResNet::bottleneck([1; 4], [2; 4], 3), "fc", |m| m.forward(&photos));
    check(Gpt::new(&gpt_config()).unwrap(), "blocks.1.linear2", |m| m.forward(&ids));
    check(translator(), "decoder.0.linear2", |m| m.forward(&ids, &ids));
    check(tied_llama(), "model.layers.1.self_attn.v_proj", |m| m.forward(&ids));
    let bert = BertForSequenceClassification::new(&bert_config()).unwrap();
    check(bert, "bert.encoder.layer.1.attention.self.value", |m| m.forward(&ids));
}
