//! Keeps the values of credentials out of metrics and logs.

use std::borrow::Cow;

use crate::store::{Identity, Secret};

/// A name is a credential's if one of its words, or two that are joined, ends in one of these.
const ENDINGS: [&str; 30] = [
    "token",
    "secret",
    "password",
    "passwd",
    "pwd",
    "passphrase",
    "passcode",
    "authorization",
    "authorisation",
    "authentication",
    "cookie",
    "cookies",
    "credential",
    "credentials",
    "bearer",
    "jwt",
    "signature",
    "session",
    "sessionid",
    "sessid",
    "apikey",
    "accesskey",
    "appkey",
    "authkey",
    "clientkey",
    "consumerkey",
    "licensekey",
    "privatekey",
    "secretkey",
    "subscriptionkey",
];

/// Whether a key's name says that its values are credentials, as `X-Api-Key` and `accessToken` do.
fn is_credential(key: &str) -> bool {
    let mut letters = String::new();
    let mut characters = key.chars().peekable();
    while let Some(character) = characters.next() {
        if character.is_ascii_alphabetic() {
            letters.push(character.to_ascii_lowercase());
            let goes_on = |next: &char| {
                next.is_ascii_lowercase()
                    || next.is_ascii_uppercase() && character.is_ascii_uppercase()
            };
            let ends_word = !characters.peek().is_some_and(goes_on);
            if ends_word && ENDINGS.iter().any(|ending| letters.ends_with(ending)) {
                return true;
            }
        }
    }
    letters.ends_with("auth") || letters.ends_with("authheader")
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

/// Whether a policy's text may hold credentials.
pub(super) fn are_in(text: &str) -> bool {
    text.split(|it: char| it.is_whitespace() || ",:{}[]".contains(it)).any(is_credential)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_known_however_they_are_written() {
        let names = "api_key X-API-KEY apiKey APIKEY access_token refreshToken client_secret_id \
            Authorization proxy-authorization x-auth Set-Cookie JSESSIONID db.password token2 \
            Ocp-Apim-Subscription-Key aws_access_key_id";
        names.split(' ').for_each(|name| assert!(is_credential(name), "{name}"));
        let others = "user generic_key tokens author secretary remote_address key path keyspace";
        others.split(' ').for_each(|name| assert!(!is_credential(name), "{name}"));
    }
}
