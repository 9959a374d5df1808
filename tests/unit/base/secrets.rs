use crate::target::secrets::*;

#[test]
fn secrets_are_hidden_however_they_were_passed() {
    let words = [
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
        "--prompt",
        "a red disc",
    ];
    let named =
        [("HF_TOKEN", "seventh-7"), ("HOME", "/home/me")].map(|(a, b)| (a.into(), b.into()));
    let secrets = Secrets::among(&words.map(String::from), named.into_iter());
    let log = "first-1 second-2 third-3 fourth-4 fifth-5 hf_sixth6 seventh-7 me:eighth-8 ninth of nine 123456 /home/me disc";
    assert_eq!(secrets.hide(log), "[hidden] ".repeat(9) + "123456 /home/me disc");
}
