//! Text for people.

use std::fmt::{self, Write};

/// Shows bytes that are not UTF-8, and those of hidden characters, as `\xNN`. The result is valid in a
/// protobuf string, and inert in a log or a terminal.
pub(crate) struct Escaped<'a>(pub &'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let escape = |f: &mut fmt::Formatter, bytes: &[u8]| {
            bytes.iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))
        };
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if is_hidden(character) {
                    escape(f, character.encode_utf8(&mut [0; 4]).as_bytes())?;
                } else {
                    f.write_char(character)?;
                }
            }
            escape(f, chunk.invalid())?;
        }
        Ok(())
    }
}

/// Control characters, and those that reorder text, break a line or take no room. Joiners and
/// variation selectors are not among them, since some scripts are spelt with them.
pub(crate) fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}' | '\u{200e}' | '\u{200f}'
        )
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}')
        || matches!(character, '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}')
        || matches!(character, '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

/// As much of a caller's text as a label, a log or a message shows.
pub(crate) fn clip(text: &[u8]) -> &[u8] {
    &text[..text.len().min(100)]
}

/// One level of rules: `key=value`, or the key alone for any value.
pub(crate) fn level(key: &str, value: &str) -> String {
    if value.is_empty() { key.into() } else { format!("{key}={value}") }
}

/// A descriptor as `k=v,k=v`, escaped.
pub(crate) fn descriptor<T: AsRef<[u8]>>(entries: impl IntoIterator<Item = (T, T)>) -> String {
    let show =
        |(key, value): (T, T)| format!("{}={}", Escaped(key.as_ref()), Escaped(value.as_ref()));
    entries.into_iter().map(show).collect::<Vec<_>>().join(",")
}

/// A number and its noun: `1 rule`, `2 rules`.
pub(crate) struct Count(pub usize, pub &'static str);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}

/// Text that stays text in HTML and SVG.
pub(crate) struct Markup<'a>(pub &'a str);

impl fmt::Display for Markup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", u32::from(character)),
            _ => f.write_char(character),
        })
    }
}

pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
