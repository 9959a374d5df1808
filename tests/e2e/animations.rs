//! Each way of disposing of and blending the frames of a GIF or an APNG, against ffmpeg and Pillow.

use std::fs::File;

use gif::DisposalMethod;
use itertools::iproduct;
use png::{BlendOp, ColorType, DisposeOp};
use serde_json::Value;

use crate::scene::Scene;

const SIDE: u16 = 12;

/// The left, the top and the side of each frame's square.
const SQUARES: [[u16; 3]; 4] = [[0, 0, SIDE], [1, 2, 6], [4, 3, 7], [2, 6, 5]];

fn noise(name: &str, frame: usize, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new()
        .update(format!("{name} {frame}").as_bytes())
        .finalize_xof()
        .fill(&mut bytes);
    bytes
}

/// `transparent` gives each frame's transparent colour, if it has one.
fn write_gif(scene: &Scene, name: &str, disposals: [u8; 4], transparent: [Option<u8>; 4]) {
    const PALETTE: [u8; 12] = [200, 30, 90, 10, 220, 40, 70, 80, 250, 0, 0, 0];
    let file = File::create(scene.path(name)).unwrap();
    let mut encoder = gif::Encoder::new(file, SIDE, SIDE, &PALETTE).unwrap();
    for (number, [left, top, side]) in SQUARES.into_iter().enumerate() {
        let colours =
            noise(name, number, usize::from(side * side)).into_iter().map(|byte| byte % 4);
        let colours = Vec::from_iter(colours);
        let mut frame = gif::Frame::from_indexed_pixels(side, side, colours, transparent[number]);
        (frame.left, frame.top, frame.delay) = (left, top, 10);
        frame.dispose = DisposalMethod::from_u8(disposals[number]).unwrap();
        encoder.write_frame(&frame).unwrap();
    }
}

fn write_apng(scene: &Scene, name: &str, colour: ColorType, dispose: DisposeOp, blend: BlendOp) {
    let file = File::create(scene.path(name)).unwrap();
    let mut encoder = png::Encoder::new(file, SIDE.into(), SIDE.into());
    encoder.set_color(colour);
    encoder.set_animated(SQUARES.len() as u32, 0).unwrap();
    let mut writer = encoder.write_header().unwrap();
    for (number, [left, top, side]) in SQUARES.into_iter().enumerate() {
        let mut values = noise(name, number, usize::from(side * side) * colour.samples());
        if matches!(colour, ColorType::Rgba | ColorType::GrayscaleAlpha) {
            for pixel in values.chunks_exact_mut(colour.samples()) {
                let (alpha, colours) = pixel.split_last_mut().unwrap();
                *alpha = [0, 255, 60, 128, 201][usize::from(*alpha % 5)];
                // ffmpeg lets a blend of nearly white values overflow.
                colours.iter_mut().for_each(|value| *value = (*value).min(240));
            }
        }
        writer.reset_frame_position().unwrap();
        writer.set_frame_dimension(side.into(), side.into()).unwrap();
        writer.set_frame_position(left.into(), top.into()).unwrap();
        writer.set_frame_delay(1, 10).unwrap();
        writer.set_dispose_op(dispose).unwrap();
        writer.set_blend_op(blend).unwrap();
        writer.write_image_data(&values).unwrap();
    }
    writer.finish().unwrap();
}

fn frames(scene: &Scene, name: &str) -> Value {
    scene.hash(&[name])["frames"].clone()
}

#[track_caller]
fn assert_as_ffmpeg_shows(scene: &Scene, name: &str) {
    let options = if name.ends_with(".gif") { "-trans_color 0 " } else { "" };
    scene.ffmpeg(&format!("{options}-i {name} -pix_fmt rgba {name}-ffmpeg-%d.png"));
    assert_eq!(frames(scene, name), frames(scene, &format!("{name}-ffmpeg-*.png")), "{name}");
}

#[track_caller]
fn assert_as_pillow_shows(scene: &Scene, names: &[String]) {
    scene.prepare(&format!(
        "from PIL import Image, ImageSequence\n\
         for name in {names:?}:\n \
         for number, frame in enumerate(ImageSequence.Iterator(Image.open(name))):\n  \
         frame.convert('RGBA').save(f'{{name}}-pillow-{{number}}.png')"
    ));
    for name in names {
        assert_eq!(frames(scene, name), frames(scene, &format!("{name}-pillow-*.png")), "{name}");
    }
}

#[test]
fn a_gif_hashes_as_ffmpeg_shows_it_and_as_pillow_does_where_they_agree() {
    let scene = Scene::new();
    let mut agreed = Vec::new();
    let disposals = [[1, 1, 1, 1], [2, 2, 2, 2], [3, 3, 3, 3], [1, 3, 3, 1], [1, 2, 3, 1]];
    let kinds = [
        ("opaque", [None; 4]),
        ("patched", [None, Some(1), None, Some(2)]),
        ("clear", [Some(3); 4]),
    ];
    for (disposals, (kind, transparent)) in iproduct!(disposals, kinds) {
        let name = format!("{kind}-{}.gif", disposals.map(|code| code.to_string()).concat());
        write_gif(&scene, &name, disposals, transparent);
        assert_as_ffmpeg_shows(&scene, &name);
        let becomes_transparent = kind == "patched" && disposals.contains(&2);
        if kind == "clear" || (disposals[0] != 3 && !becomes_transparent) {
            agreed.push(name);
        }
    }
    assert_as_pillow_shows(&scene, &agreed);
}

#[test]
fn an_apng_hashes_as_ffmpeg_shows_it_and_as_pillow_does_where_they_agree() {
    let scene = Scene::new();
    let mut agreed = Vec::new();
    let colours = [ColorType::Rgba, ColorType::GrayscaleAlpha, ColorType::Rgb];
    let disposals = [DisposeOp::None, DisposeOp::Background, DisposeOp::Previous];
    for (colour, dispose, blend) in iproduct!(colours, disposals, [BlendOp::Source, BlendOp::Over])
    {
        let name = format!("{colour:?}-{dispose:?}-{blend:?}.apng");
        write_apng(&scene, &name, colour, dispose, blend);
        assert_as_ffmpeg_shows(&scene, &name);
        if blend == BlendOp::Source {
            agreed.push(name);
        }
    }
    assert_as_pillow_shows(&scene, &agreed);
}
