use std::str::FromStr;

/// How a request ended. A controller with `signal: in_flight` learns from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    /// The backend answered it.
    #[default]
    Ok,
    /// The backend rejected it or failed, and is done with it.
    Failed,
    /// Its client gave up or timed out, so the backend may still be at work on it.
    Abandoned,
}

/// A text that names no [`Outcome`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the outcome must be ok, failed or abandoned")]
pub struct UnknownOutcome;

impl Outcome {
    pub(crate) const NAMED: [(&str, Self); 3] =
        [("ok", Self::Ok), ("failed", Self::Failed), ("abandoned", Self::Abandoned)];
}

/// Reads `ok`, `failed` or `abandoned`, in any case.
impl FromStr for Outcome {
    type Err = UnknownOutcome;

    fn from_str(text: &str) -> Result<Self, UnknownOutcome> {
        let named = Self::NAMED.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        named.map(|(_, outcome)| outcome).ok_or(UnknownOutcome)
    }
}
