use super::*;

#[test]
fn the_harness_is_built_with_the_tch_that_binds_the_users_torch() {
    let python = Path::new("/my env/bin/python");
    let older = harness(Some((python, "2.11.0+cu130")));
    assert!(older.starts_with("cargo update tch --precise 0.24.0 && "), "{older}");
    assert!(older.contains("LIBTORCH=\"$('/my env/bin/python' -c "), "{older}");
    assert!(harness(Some((python, "2.1.0"))).starts_with("make "));

    let (torch, tch) = TCH_FOR_TORCH[TCH_FOR_TORCH.len() - 1];
    assert!(harness(Some((python, torch))).starts_with("LIBTORCH="));
    let lock = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.lock"));
    assert!(lock.unwrap().contains(&format!("name = \"tch\"\nversion = \"{tch}\"")));
}
