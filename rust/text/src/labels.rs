use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// The text by which a label is matched: accents composed, any kind of space made a plain one and
/// taken off the ends, and a whole number without the `.0` that a column of floats gives it.
pub fn canonical(label: &str) -> Cow<'_, str> {
    let label = label.trim();
    let is_whole = |number: &&str| {
        let digits = number.strip_prefix('-').unwrap_or(number);
        !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    let whole = (label
        .strip_suffix(".0")
        .or_else(|| label.strip_suffix(",0")))
    .filter(is_whole);
    if label.is_ascii() {
        return whole.unwrap_or(label).into();
    }
    let plain = |sign: char| {
        if sign.is_whitespace() && !sign.is_ascii() {
            ' '
        } else {
            sign
        }
    };
    label.nfc().map(plain).collect()
}
