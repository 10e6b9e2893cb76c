//! Enums that users read and type as words.

/// An enum with a fixed word for each value.
pub trait Word: Copy + 'static {
    const ALL: &'static [Self];

    fn word(self) -> &'static str;

    /// Reads a word in any letter case, with spaces, hyphens or underscores.
    fn parse(text: &str) -> Result<Self, String> {
        if let Some(exact) = Self::ALL.iter().find(|value| value.word() == text) {
            return Ok(*exact);
        }
        let letters = |word: &str| word.replace([' ', '-', '_'], "").to_lowercase();
        let wanted = letters(text.trim());
        Self::ALL.iter().copied().find(|value| letters(value.word()) == wanted).ok_or_else(|| {
            let words: Vec<_> = Self::ALL.iter().map(|value| value.word()).collect();
            format!("expected one of {}, found {text:?}", words.join(", "))
        })
    }
}

/// Declares a [`Word`] enum. It is its word in JSON and its position when stored, so a new value
/// goes at the end.
macro_rules! words {
    ($(#[$meta:meta])* $vis:vis enum $name:ident {
        $($(#[$value_meta:meta])* $value:ident = $word:literal),+ $(,)?
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        $vis enum $name {
            $($(#[$value_meta])* #[serde(rename = $word)] $value),+
        }

        impl $crate::support::word::Word for $name {
            const ALL: &'static [Self] = &[$(Self::$value),+];

            fn word(self) -> &'static str {
                match self {
                    $(Self::$value => $word),+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad($crate::support::word::Word::word(*self))
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $crate::support::word::Word::parse(text)
            }
        }
    };
}

pub(crate) use words;
