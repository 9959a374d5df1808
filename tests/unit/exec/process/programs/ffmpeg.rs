use super::*;

fn judge(line: &str) -> Result<String, String> {
    inputs(&shlex::split(line).unwrap()).map(|files| files.join(" "))
}

#[test]
fn the_usual_ways_to_encode_are_harmless_whatever_the_files_are_called() {
    for (line, files) in [
        ("-y -i noise.wav -i random.avi -strict -2 -q:v 1 geq.mp4", "noise.wav random.avi"),
        ("-f rawvideo -pix_fmt rgb24 -s 8x8 -r 25 -i - -an -c:v libx264 -crf 18 a.mp4", "-"),
        ("-i a.png -vf 'scale=trunc(iw/2)*2:-2, format=yuv420p' a.mp4", "a.png"),
        ("-i a.mp4 -lavfi '[0:v]split[a][b];[a]palettegen[p];[b][p]paletteuse' a.gif", "a.mp4"),
        (r#"-i a.mp4 -vf "select='eq(n,0)',select=lt(n\,5)" a.png"#, "a.mp4"),
        ("-f lavfi -i anullsrc=r=8000 -i a.mp4 -shortest b.mp4", "a.mp4"),
    ] {
        assert_eq!(judge(line), Ok(files.to_owned()), "{line}");
    }
}

#[test]
fn anything_else_is_named() {
    for (line, part) in [
        ("-i a.png -filter_script:v f.txt b.png", "the option -filter_script"),
        ("-i a.png -/vf f.txt b.png", "the option -/vf"),
        ("-i a.png -bsf:v noise b.mp4", "the option -bsf"),
        ("-i a.png -vf scale=8:8,noise=alls=9 b.png", "the filter noise"),
        (r#"-i a.png -vf "[in] 'no'ise@a=alls=9" b.png"#, "the filter noise"),
        (r#"-i a.png -vf "crop=4:4:'ran\dom (0)*4':0" b.png"#, "the function random"),
        ("-i a.png -vf crop=/x=where.txt b.png", "a file of options for crop"),
        ("-f lavfi -i life b.mp4", "the filter life"),
        ("-f x11grab -i :0 b.mp4", "the format x11grab"),
        ("-i https://example.com/a.mp4?token=1 b.mp4", "the protocol https"),
    ] {
        assert_eq!(judge(line), Err(part.to_owned()), "{line}");
    }
}
