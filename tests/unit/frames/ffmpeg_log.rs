use super::*;

#[test]
fn a_title_cannot_pass_for_a_frame_or_an_error() {
    let line = "[Parsed_showinfo_1 @ 0x55] [info] n:   7 pts: 3584 fmt:gray sar:1/1 s:64x48 i:P";
    let frame = LogLine::Frame { format: "gray".to_owned(), width: 64, height: 48 };
    assert_eq!(parse(line), Some(frame));
    assert_eq!(parse(&format!("[info]     title : {line}")), None);
    assert_eq!(parse("[info]     title : [error] no"), None);
    let error = LogLine::Error("bad slice".to_owned());
    assert_eq!(parse("[vist#0:0 @ 0x1] [dec:h264 @ 0x2] [error] bad slice"), Some(error));
}
