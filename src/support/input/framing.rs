//! Files of protobuf messages, and where one ends.

/// The tag of a field number 1 that has a length. It is a line feed as well.
const FIRST_FIELD: u8 = 0x0a;
const LENGTH_BYTES: usize = 4;

/// How a file's messages follow on. Each must be a list in its first field, and nothing else.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    /// End to end, which makes them one longer list.
    Plain,
    /// Each behind its length in four bytes, as OpenTelemetry's Collector writes them.
    Counted,
}

impl Framing {
    /// `None` for a file that begins as text does.
    pub fn of(beginning: &[u8]) -> Option<Self> {
        let is_message = |bytes: &[u8]| {
            // Text has no control character where a message has its tags and lengths, but UTF-16 has zeros.
            let is_binary = |byte: &u8| (1..0x20).contains(byte) && !b"\t\n\r".contains(byte);
            bytes.first() == Some(&FIRST_FIELD) && bytes.iter().take(256).any(is_binary)
        };
        if is_message(beginning) {
            Some(Self::Plain)
        } else {
            let is_counted = beginning.first().is_some_and(|high| *high < 0x09);
            beginning
                .get(LENGTH_BYTES..)
                .is_some_and(|rest| is_counted && is_message(rest))
                .then_some(Self::Counted)
        }
    }

    /// Where the message at the start of `bytes` begins and ends, which may be past their end.
    fn first(self, bytes: &[u8]) -> Option<(usize, usize)> {
        match self {
            Self::Counted => {
                let length = u32::from_be_bytes(*bytes.first_chunk()?) as usize;
                Some((LENGTH_BYTES, LENGTH_BYTES + length))
            }
            Self::Plain => {
                let mut rest = bytes.strip_prefix(&[FIRST_FIELD])?;
                let length = prost::decode_length_delimiter(&mut rest).ok()?;
                Some((0, length.checked_add(bytes.len() - rest.len())?))
            }
        }
    }

    /// The end of the last message that is whole, if one is.
    pub(super) fn last_cut(self, bytes: &[u8]) -> Option<usize> {
        let mut cut = 0;
        while let Some((_, end)) =
            self.first(&bytes[cut..]).filter(|(_, end)| *end <= bytes.len() - cut)
        {
            cut += end;
        }
        (cut > 0).then_some(cut)
    }

    /// Each message with its offset. What is left at the end is given as one, and will not decode.
    pub fn messages_in(self, bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
        let mut offset = 0;
        std::iter::from_fn(move || {
            let rest = Some(&bytes[offset..]).filter(|rest| !rest.is_empty())?;
            let (start, end) =
                self.first(rest).filter(|(_, end)| *end <= rest.len()).unwrap_or((0, rest.len()));
            offset += end;
            Some((offset - end, &rest[start..end]))
        })
    }
}
