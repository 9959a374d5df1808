//! What has been learnt is the process's, so each test here has secrets of its own.

use std::path::Path;

use super::*;

fn learn(words: &[&str]) {
    let words = Vec::from_iter(words.iter().map(|&word| word.to_owned()));
    learn_words(&words, Path::new("/nowhere"));
}

#[test]
fn secrets_are_hidden_however_they_were_passed() {
    learn(&[
        "--api-key",
        "first-1",
        "--token=second-2",
        "Authorization: Bearer third-3",
        "https://me:fourth-4@host/v1?key=fifth-5&size=123456",
        "hf_sixth6",
        "-u",
        "me:eighth-8",
        "--password",
        "ninth of nine",
        "run --secret tenth-10 --steps 654321",
        r#"{"hub": {"auth": ["eleventh"]}}"#,
    ]);
    learn_named("HF_TOKEN", "seventh-7", Path::new("/nowhere"));
    learn_named("HOME", "/home/me", Path::new("/nowhere"));
    let log = "first-1 second-2 third-3 fourth-4 fifth-5 hf_sixth6 seventh-7 me:eighth-8 \
        ninth of nine tenth-10 eleventh 123456 654321 /home/me";
    assert_eq!(hide(log), "[hidden] ".repeat(11) + "123456 654321 /home/me");
}

#[test]
fn ordinary_arguments_are_no_secrets() {
    learn(&[
        "--keyframes",
        "stills",
        "--tokenizer",
        "t5-large",
        "--prompt",
        "a brass key gleaming",
    ]);
    learn_named("SSH_AUTH_SOCK", "/proc/self", Path::new("/"));
    learn(&["--key-color", "magenta", "--eos-token", "endoftext", "--token-ratio", "0.500001"]);
    let text = "stills t5-large gleaming /proc/self magenta endoftext 0.500001";
    assert_eq!(hide(text), text);
}

#[test]
fn a_secret_that_was_never_given_is_found_by_its_form() {
    let cases = [
        (
            "GET https://a.example/m?sv=1&sig=abc%2Fdef&se=2",
            "GET https://a.example/m?sv=1&sig=#&se=2",
        ),
        ("cloning https://abcdefgh@a.example/m@main", "cloning https://#@a.example/m@main"),
        ("redis://:plainword@cache:6379", "redis://#@cache:6379"),
        ("login('hf_abcdefghijklmnopqrstuvwxyz')", "login('#')"),
        ("os.environ['API_KEY'] = 'plain words'", "os.environ['API_KEY'] = '#'"),
        ("{'Authorization': 'Bearer abc.def.ghi'}", "{'Authorization': 'Bearer #'}"),
        ("Client('0f3a9c1be47d28650f3a9c1b')", "Client('#')"),
        (
            "f(api_key=b'plain words', auth=('me', 'pass-1234'))",
            "f(api_key=b'#', auth=('me', '#'))",
        ),
        ("password='''three quotes'''", "password='''#'''"),
        ("login(getenv('HUB_TOKEN', 'default-1'))", "login(getenv('HUB_TOKEN', '#'))"),
        ("Authorization: Token abc123def", "Authorization: Token #"),
        ("TOKEN=x9y8z7w6 run", "TOKEN=# run"),
    ];
    for (text, wanted) in cases {
        assert_eq!(hide(text), wanted.replace('#', HIDDEN));
        assert_eq!(hide(&hide(text)), hide(text));
    }
}

#[test]
fn code_and_logs_that_only_speak_of_keys_stay_as_they_are() {
    let texts = [
        "files = sorted(files, key=os.path.getmtime)",
        "path = hf_hub_download(repo, token=os.environ['HF_TOKEN'])",
        "noise = jax.random.normal(key=keys[0], shape=shape)",
        "batch = load(key='latents', revision='fp16')",
        "from_pretrained('stabilityai/stable-diffusion-xl-base-1.0')",
        "load('StableDiffusion3ControlNetPipeline', password='', name='weights')",
        "KeyError: 'text_encoder'",
        "tokens: 131072, see https://docs.example/a?page=settings",
    ];
    texts.into_iter().for_each(|text| assert_eq!(hide(text), text));
}

#[test]
fn a_secret_on_the_lines_below_its_name_is_learnt_from_a_template() {
    learn_text(
        "tokens:\n- item-13\nsecret: |\n  fourteenth\nauth:\n  name: fifteenth\nstyle: painterly",
    );
    assert_eq!(hide("item-13 fourteenth fifteenth painterly"), "[hidden] ".repeat(3) + "painterly");
}

#[test]
fn json_keeps_its_keys_its_numbers_and_its_hashes() {
    learn(&["--token", "246810", "--password", "quoted \"twelfth\""]);
    let json = r#"{"246810":246810,"hash":"ab246810cd","log":"246810 quoted \"twelfth\""}"#;
    let wanted = r#"{"246810":246810,"hash":"ab246810cd","log":"[hidden] [hidden]"}"#;
    assert_eq!(hide_in_json(json), wanted);
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn starring_keeps_the_length_of_any_text(text in r#"(token|key|=|:|//|@|"|'|\\|hf_|Bearer |é| |a1B2c3){0,24}"#) {
        let mut bytes = text.clone().into_bytes();
        star_out(&mut bytes);
        proptest::prop_assert_eq!(String::from_utf8(bytes).unwrap().len(), text.len());
    }
}
