use super::*;

fn tch_for(version: &str) -> Result<&'static str> {
    Torch { version: version.to_owned(), folder: "torch".into() }.tch()
}

#[test]
fn each_torch_gets_the_tch_that_binds_it_or_the_one_before() {
    let found =
        ["2.11.0+cu130", "2.13.1", "2.14.0.dev2026", "3.0.0"].map(|it| tch_for(it).unwrap());
    assert_eq!(found, ["0.24.0", "0.26.0", "0.26.0", "0.27.0"]);
    let refusal = tch_for("2.9.1").unwrap_err().to_string();
    assert!(refusal.contains("needs torch 2.11 or later, and torch is 2.9.1"), "{refusal}");

    let lock = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.lock"));
    assert!(lock.unwrap().contains(&format!("name = \"tch\"\nversion = \"{}\"", found[3])));
}
