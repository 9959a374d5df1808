//! Reads numbers with decimal commas and thousands separators. `2.400` may be either of two numbers,
//! so the other cells of its file decide.

use crate::trial::metrics::Reading;

/// The marks that only ever stand between thousands.
const GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// How one file writes its numbers.
pub enum Notation {
    DecimalPoint,
    DecimalComma,
    /// No cell settles it. A point is then decimal, and a number such as `1,500` is left unread.
    Unstated,
    /// Its cells disagree.
    Mixed,
}

impl Notation {
    pub fn of<'a>(cells: impl Iterator<Item = &'a String> + Clone, separator: u8) -> Self {
        let readings = cells.map(|cell| (number(cell, '.'), number(cell, ',')));
        let needs_point = readings.clone().any(|both| matches!(both, (Some(_), None)));
        let needs_comma = readings.clone().any(|both| matches!(both, (None, Some(_))));
        // Of two readings, the smaller has the mark as its decimal one.
        let could_be = |is_smaller: fn(f64, f64) -> bool| {
            readings.clone().any(|(point, comma)| {
                point.zip(comma).is_some_and(|(point, comma)| is_smaller(point.abs(), comma.abs()))
            })
        };
        let could_be_point = could_be(|point, comma| point < comma);
        // Spreadsheets separate by semicolons where the comma is the decimal mark.
        let suggests_comma = separator == b';' && could_be(|point, comma| comma < point);
        match (needs_point, needs_comma) {
            // Between commas, a quoted `0,1` may as well be a list of GPUs.
            (true, true) if separator == b',' => Self::Unstated,
            (false, true) if separator == b',' && could_be_point => Self::Mixed,
            (true, true) => Self::Mixed,
            (true, false) => Self::DecimalPoint,
            (false, true) => Self::DecimalComma,
            (false, false) if suggests_comma && could_be_point => Self::Mixed,
            (false, false) if suggests_comma => Self::DecimalComma,
            (false, false) => Self::Unstated,
        }
    }

    /// Reads a cell, or says why it could be either of two numbers.
    pub fn read(&self, cell: &str) -> Result<Reading, String> {
        let (with_point, with_comma) = match (number(cell, '.'), number(cell, ',')) {
            (Some(with_point), Some(with_comma)) if with_point != with_comma => {
                (with_point, with_comma)
            }
            (Some(only), _) | (_, Some(only)) => return Ok(Reading::Number(only)),
            (None, None) => return Ok(Reading::of(cell)),
        };
        match self {
            Self::DecimalPoint => Ok(Reading::Number(with_point)),
            Self::DecimalComma => Ok(Reading::Number(with_comma)),
            Self::Unstated if cell.contains('.') => Ok(Reading::Number(with_point)),
            Self::Unstated => Ok(Reading::of(cell)),
            Self::Mixed => Err(format!(
                "`{cell}` may be {with_point} or {with_comma}, as the file has both points and \
                 commas in its numbers; use one decimal mark, and none between thousands"
            )),
        }
    }
}

/// The finite number that a cell holds, if `decimal_mark` is its file's.
fn number(cell: &str, decimal_mark: char) -> Option<f64> {
    let cell = with_plain_sign_and_digits(cell);
    let (sign, unsigned) = cell.split_at(usize::from(cell.starts_with(['-', '+'])));
    let (whole, fraction) =
        unsigned.split_at(unsigned.find(decimal_mark).unwrap_or(unsigned.len()));
    let other_mark = if decimal_mark == '.' { ',' } else { '.' };
    let groups =
        Vec::from_iter(whole.split(|mark| mark == other_mark || GROUP_MARKS.contains(&mark)));
    if let [first, rest @ ..] = &groups[..]
        && !rest.is_empty()
    {
        let is_digits = |group: &&str| group.bytes().all(|byte| byte.is_ascii_digit());
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
        if !leads || !groups.iter().all(is_digits) || rest.iter().any(|group| group.len() != 3) {
            return None;
        }
    }
    let plain = format!("{sign}{}{}", groups.concat(), fraction.replacen(decimal_mark, ".", 1));
    Reading::of(&plain).number()
}

/// A cell with its full-width characters in ASCII, and with `(5)`, `5-` and `−5` written as `-5`.
fn with_plain_sign_and_digits(cell: &str) -> String {
    const FULL_WIDTH_OFFSET: u32 = '０' as u32 - '0' as u32;
    let plain = |letter: char| match letter {
        '−' => '-',
        '＋'..='９' => char::from_u32(u32::from(letter) - FULL_WIDTH_OFFSET).unwrap_or(letter),
        _ => letter,
    };
    let cell: String = cell.chars().map(plain).collect();
    let in_brackets = cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    match in_brackets.or(cell.strip_suffix('-')) {
        Some(size) => format!("-{size}"),
        None => cell,
    }
}
