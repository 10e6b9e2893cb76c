//! Reads what bincode writes. Its own reader took a quarter of the time of `verify`.

use std::fmt;

use serde::de::{self, DeserializeSeed, IntoDeserializer, Visitor};

use self::DecodeError::{Malformed, UnknownVariant};

/// The bytes that are left.
pub struct Decoder<'a>(pub &'a [u8]);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("malformed")]
    Malformed,
    /// An enum's number is past the end of its list, as when a later version has added to it.
    #[error("unknown variant")]
    UnknownVariant,
}

impl de::Error for DecodeError {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Malformed
    }
}

type Result<T> = std::result::Result<T, DecodeError>;

impl<'a> Decoder<'a> {
    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*array)
    }

    #[inline]
    fn uint<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let number = match self.array()? {
            [small @ 0..=250] => small.into(),
            [251] => u16::from_le_bytes(self.array()?).into(),
            [252] => u32::from_le_bytes(self.array()?).into(),
            [253] => u64::from_le_bytes(self.array()?),
            _ => return Err(Malformed),
        };
        T::try_from(number).map_err(|_| Malformed)
    }

    #[inline]
    fn int(&mut self) -> Result<i64> {
        self.uint().map(|folded: u64| (folded >> 1).cast_signed() ^ -(folded & 1).cast_signed())
    }

    #[inline]
    fn flag(&mut self) -> Result<bool> {
        self.array().and_then(|[byte]| if byte < 2 { Ok(byte == 1) } else { Err(Malformed) })
    }

    /// No stored item is empty, so a count is at most the bytes that are left.
    #[inline]
    fn count(&mut self) -> Result<usize> {
        self.uint().and_then(|count| if count <= self.0.len() { Ok(count) } else { Err(Malformed) })
    }

    #[inline]
    fn text(&mut self) -> Result<&'a str> {
        let len = self.count()?;
        let (text, rest) = self.0.split_at(len);
        self.0 = rest;
        str::from_utf8(text).map_err(|_| Malformed)
    }
}

macro_rules! read {
    ($($method:ident($($ignored:ty),*) => |$decoder:ident, $visitor:ident| $read:expr;)+) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $ignored,)* $visitor: V) -> Result<V::Value> {
            let $decoder = self;
            $read
        }
    )+};
}

impl<'de> de::Deserializer<'de> for &mut Decoder<'de> {
    type Error = DecodeError;

    read! {
        deserialize_any() => |_decoder, _visitor| Err(Malformed);
        deserialize_unit() => |_decoder, visitor| visitor.visit_unit();
        deserialize_bool() => |decoder, visitor| visitor.visit_bool(decoder.flag()?);
        deserialize_u8() => |decoder, visitor| visitor.visit_u8(decoder.array::<1>()?[0]);
        deserialize_u32() => |decoder, visitor| visitor.visit_u32(decoder.uint()?);
        deserialize_u64() => |decoder, visitor| visitor.visit_u64(decoder.uint()?);
        deserialize_i64() => |decoder, visitor| visitor.visit_i64(decoder.int()?);
        deserialize_f64() => |decoder, visitor| visitor.visit_f64(f64::from_le_bytes(decoder.array()?));
        deserialize_string() => |decoder, visitor| visitor.visit_borrowed_str(decoder.text()?);
        deserialize_newtype_struct(&'static str) => |decoder, visitor| visitor.visit_newtype_struct(decoder);
        deserialize_enum(&'static str, &'static [&'static str]) => |decoder, visitor| visitor.visit_enum(decoder);
        deserialize_seq() => |decoder, visitor| visitor.visit_seq(Items(decoder.count()?, decoder));
        deserialize_map() => |decoder, visitor| visitor.visit_map(Items(decoder.count()?, decoder));
        deserialize_option() => |decoder, visitor| {
            if decoder.flag()? { visitor.visit_some(decoder) } else { visitor.visit_none() }
        };
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(Items(len, self))
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_seq(Items(fields.len(), self))
    }

    // The format has none of these.
    serde::forward_to_deserialize_any! {
        i8 i16 i32 u16 f32 char str bytes byte_buf unit_struct tuple_struct identifier ignored_any
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// So many more items.
struct Items<'a, 'de>(usize, &'a mut Decoder<'de>);

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = DecodeError;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        let Some(left) = self.0.checked_sub(1) else { return Ok(None) };
        self.0 = left;
        seed.deserialize(&mut *self.1).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0)
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = DecodeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(&mut *self.1)
    }
}

impl<'de> de::EnumAccess<'de> for &mut Decoder<'de> {
    type Error = DecodeError;
    type Variant = Self;

    #[inline]
    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self)> {
        let index = IntoDeserializer::<DecodeError>::into_deserializer(self.uint::<u32>()?);
        Ok((seed.deserialize(index).map_err(|_| UnknownVariant)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Decoder<'de> {
    type Error = DecodeError;

    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(Items(len, self))
    }

    #[inline]
    fn struct_variant<V: Visitor<'de>>(self, fields: &[&str], visitor: V) -> Result<V::Value> {
        visitor.visit_seq(Items(fields.len(), self))
    }
}
