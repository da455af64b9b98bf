//! Keeps the values of credentials out of metrics and logs.

use std::borrow::Cow;

use crate::store::{Identity, Secret};

/// A name is a credential's if one of its words, or two that are joined, ends in one of these.
const ENDINGS: &str = "token secret secrets password passwords passwd pwd passphrase passcode otp sid \
    authorization authorisation authentication authcode authheader cookie cookies credential \
    credentials bearer jwt signature session sessionid apikey apikeyid accesskey";
/// So is any kind of key but these.
const PLAIN_KEYS: &str = "generic descriptor cache partition route routing shard hash object limit";

/// Whether a key's name says that its values are credentials, as `X-Api-Key` and `accessToken` do.
fn is_credential(key: &str) -> bool {
    let mut letters = String::new();
    let ends_in = |letters: &str, list: &str| list.split(' ').any(|it| letters.ends_with(it));
    let mut characters = key.chars().peekable();
    while let Some(character) = characters.next() {
        if character.is_ascii_alphabetic() {
            letters.push(character.to_ascii_lowercase());
            let goes_on = |next: &char| {
                next.is_ascii_lowercase()
                    || next.is_ascii_uppercase() && character.is_ascii_uppercase()
            };
            if !characters.peek().is_some_and(goes_on) && ends_in(&letters, ENDINGS) {
                return true;
            }
        }
    }
    let kind = letters.trim_end_matches('s').strip_suffix("key").filter(|kind| !kind.is_empty());
    kind.is_some_and(|kind| !ends_in(kind, PLAIN_KEYS))
        || letters.ends_with("auth")
        || key.contains('*') && is_credential(&key.replace('*', "key"))
}

/// The value, or a credential's fingerprint. That is the same in every process.
pub(super) fn redact<'a>(key: &str, value: &'a str) -> Cow<'a, str> {
    if matches!(value, "" | "*") || !is_credential(key) {
        return value.into();
    }
    let mut identity = Identity::default();
    identity.push(value.as_bytes());
    format!("#{:012x}", identity.hash(&Secret::NONE).0[0] >> 16).into()
}

/// A message about a policy that may hold credentials, without the quotes that could be one.
pub(super) fn mask(message: &str) -> String {
    let is_harmless = |quote: &str| {
        quote.contains("=#") || quote.bytes().all(|it| it.is_ascii_lowercase() || it == b'_')
    };
    let pieces = message.split('`').zip([false, true].into_iter().cycle());
    let shown =
        pieces.map(|(piece, quoted)| if quoted && !is_harmless(piece) { "..." } else { piece });
    shown.collect::<Vec<_>>().join("`")
}

/// Whether a policy's text may hold credentials.
pub(super) fn are_in(text: &str) -> bool {
    text.split(|it: char| it.is_whitespace() || ",:={}[]".contains(it)).any(is_credential)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_known_however_they_are_written() {
        let names = "api_key X-API-KEY apiKey APIKEY access_token refreshToken client_secret_id \
            Authorization proxy-authorization x-auth Set-Cookie JSESSIONID db.password token2 \
            Ocp-Apim-Subscription-Key aws_access_key_id user_key x-functions-key api_keys otp x-api-*";
        names.split(' ').for_each(|name| assert!(is_credential(name), "{name}"));
        let others = "user generic_key tokens author secretary remote_address key path keyspace";
        others.split(' ').for_each(|name| assert!(!is_credential(name), "{name}"));
    }
}
