use serde_json::json;

use crate::frames::FrameSet;
use crate::judge::{Code, Finding, Level};
use crate::protocol::Chain;

#[test]
fn a_site_in_a_library_comes_with_the_users_own_line() {
    let site =
        |line, library| json!({"file": "f.py", "line": line, "function": "", "library": library});
    let user_line = |sites| {
        let chain = json!({"id": "1", "role": "noise", "sites": sites});
        let chain: Chain = serde_json::from_value(chain).unwrap();
        let finding = Finding::new(Code::FixedNoise, Level::Warning, "").at(&chain, "");
        finding.user_site.map(|site| site.line)
    };
    assert_eq!(user_line([site(1, true), site(2, true), site(3, false)]), Some(3));
    assert_eq!(user_line([site(1, false), site(2, true), site(3, false)]), None);
}

#[test]
fn findings_at_one_line_are_merged_with_all_their_frames() {
    let found =
        |code, frame| Finding::new(code, Level::Error, "").frames(FrameSet::from_iter([frame]));
    let all =
        vec![found(Code::FixedNoise, 0), found(Code::WeakSeed, 1), found(Code::FixedNoise, 2)];
    let merged = Finding::merge(all).into_iter().map(|it| (it.named().code, it.frames.to_string()));
    assert_eq!(Vec::from_iter(merged), [("fixed-noise", "0, 2".into()), ("weak-seed", "1".into())]);
}
