//! Tells from ffmpeg's real arguments whether it only converts, cuts and encodes.

/// Options that take no value.
const SWITCHES: &str = "an autorotate bitexact codecs copyts count_frames count_packets dn encoders \
    formats hide_banner n noautorotate nostats nostdin pix_fmts re shortest show_format \
    show_streams sn stats version vn xerror y";

/// Options with one value, which cannot make noise whatever it is.
const SETTINGS: &str = "ab ac acodec aframes ar aspect async b bf bufsize c channel_layout codec \
    color_primaries color_range color_trc colorspace compression_level cpu-used cq crf deadline \
    fflags flags fps_mode framerate frames g itsoffset keyint_min level loglevel loop lossless map \
    map_metadata max_muxing_queue_size maxrate metadata minrate movflags of pattern_type pix_fmt \
    pixel_format preset print_format profile progress q qp qscale quality r rc row-mt s safe \
    sample_fmt select_streams show_entries ss sseof start_number stream_loop strict sws_flags t \
    tag thread_queue_size threads to tune update v vb vcodec vframes video_size vsync vtag";

const GRAPH_OPTIONS: &str = "af filter filter_complex lavfi vf";

const FORMATS: &str = "apng avi concat f32le flac gif image2 image2pipe matroska mov mp3 mp4 null \
    ogg rawvideo s16le wav webm webp yuv4mpegpipe";

const FILTERS: &str = "aformat amerge amix anull anullsrc apad aresample asetpts asplit atempo atrim \
    color colorspace concat copy crop fade format fps hflip hstack loop null nullsrc overlay pad \
    palettegen paletteuse reverse scale select setdar setparams setpts setsar sine split tile tpad \
    transpose trim vflip volume vstack xstack zscale";

/// The functions that a filter's expressions may call.
const FUNCTIONS: &str = "abs between ceil eq floor gt gte if lt lte max min mod not round trunc";

fn among(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

/// The files that it reads, or else the first part that is not known to be harmless. Only the name
/// of that part is given, since a value may be a secret.
pub fn inputs(arguments: &[String]) -> Result<Vec<&str>, String> {
    let (mut words, mut inputs) = (arguments.iter().map(String::as_str), Vec::new());
    let mut input_is_graph = false;
    while let Some(word) = words.next() {
        let Some(option) = word.strip_prefix('-').filter(|rest| !rest.is_empty()) else {
            check_local(word)?;
            continue;
        };
        let option = option.split(':').next().unwrap_or_default();
        if among(SWITCHES, option) {
            continue;
        }
        match (option, words.next().unwrap_or_default()) {
            ("f", "lavfi") => input_is_graph = true,
            ("f", format) if among(FORMATS, format) => {}
            ("f", format) => return Err(format!("the format {}", name_in(format))),
            ("i", graph) if std::mem::take(&mut input_is_graph) => check_graph(graph)?,
            ("i", input) => inputs.push(check_local(input)?),
            (_, graph) if among(GRAPH_OPTIONS, option) => check_graph(graph)?,
            _ if among(SETTINGS, option) => {}
            _ => return Err(format!("the option -{}", name_in(option))),
        }
    }
    if input_is_graph { Err("the format lavfi".to_owned()) } else { Ok(inputs) }
}

fn check_local(place: &str) -> Result<&str, String> {
    match place.split_once("://") {
        Some((scheme, _)) if scheme != "file" => Err(format!("the protocol {}", name_in(scheme))),
        _ => Ok(place.strip_prefix("file:").unwrap_or(place)),
    }
}

fn check_graph(graph: &str) -> Result<(), String> {
    for filter in filters(graph) {
        let mut rest = filter.as_str();
        while let Some((_, after)) = rest.strip_prefix('[').and_then(|it| it.split_once(']')) {
            rest = after;
        }
        let name = rest.split(['=', '@', '[']).next().unwrap_or_default();
        if !name.is_empty() && !among(FILTERS, name) {
            return Err(format!("the filter {}", name_in(name)));
        }
        // An option whose name begins with a slash takes its value from a file.
        if rest.contains("=/") || rest.contains(":/") {
            return Err(format!("a file of options for {name}"));
        }
        for (at, _) in rest.match_indices('(') {
            let function = rest[..at].rsplit(|it| !is_of_a_name(it)).next().unwrap_or_default();
            if !function.is_empty() && !among(FUNCTIONS, function) {
                return Err(format!("the function {function}"));
            }
        }
    }
    Ok(())
}

/// Each filter of a graph, without its quotes, escapes and spaces.
fn filters(graph: &str) -> Vec<String> {
    let (mut filters, mut current) = (Vec::new(), String::new());
    let (mut is_quoted, mut is_escaped) = (false, false);
    for character in graph.chars() {
        let is_plain = !std::mem::take(&mut is_escaped);
        match character {
            '\\' => is_escaped = is_plain && !is_quoted,
            '\'' => is_quoted ^= is_plain,
            ',' | ';' if is_plain && !is_quoted => filters.push(std::mem::take(&mut current)),
            _ if character.is_whitespace() => {}
            _ => current.push(character),
        }
    }
    filters.push(current);
    filters
}

fn is_of_a_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn name_in(text: &str) -> String {
    const LONGEST: usize = 30;
    text.chars().take_while(|&it| is_of_a_name(it) || "-/".contains(it)).take(LONGEST).collect()
}

#[cfg(test)]
#[path = "../../../../tests/unit/exec/process/programs/ffmpeg.rs"]
mod tests;
