//! Counting the variants of every enum within a type, by asking serde to build it over and over.

use std::collections::HashMap;

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::DecodeError;

type Result<T> = std::result::Result<T, DecodeError>;

/// The number of variants of all the enums that a `T` can hold. Each field of `T` must accept a
/// zero or an empty string.
pub fn count_variants<T: DeserializeOwned>() -> u64 {
    let mut explorer = Explorer::default();
    loop {
        T::deserialize(&mut explorer).expect("stored types take any value of their fields");
        if explorer.visits.iter().all(|((_, variants), visits)| *visits >= variants.len()) {
            return explorer.visits.keys().map(|(_, variants)| variants.len() as u64).sum();
        }
    }
}

/// Gives each option and list one item, and each enum the variant after the one it gave last time.
#[derive(Default)]
struct Explorer {
    /// By each enum's name and variants.
    visits: HashMap<(&'static str, &'static [&'static str]), usize>,
}

impl<'de> de::Deserializer<'de> for &mut Explorer {
    type Error = DecodeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_u8(0)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(false)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_str("")
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_tuple(1, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(Items { left: 1, explorer: self })
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(Items { left: len, explorer: self })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_tuple(fields.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let visits = self.visits.entry((name, variants)).or_default();
        let index = *visits % variants.len();
        *visits += 1;
        visitor.visit_enum(Variant { index, explorer: self })
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit_struct tuple_struct
        identifier ignored_any
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

struct Items<'a> {
    left: usize,
    explorer: &'a mut Explorer,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = DecodeError;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(&mut *self.explorer).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Items<'_> {
    type Error = DecodeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(&mut *self.explorer)
    }
}

struct Variant<'a> {
    index: usize,
    explorer: &'a mut Explorer,
}

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = DecodeError;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self)> {
        let index = IntoDeserializer::<DecodeError>::into_deserializer(self.index);
        Ok((seed.deserialize(index)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = DecodeError;

    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        seed.deserialize(self.explorer)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(Items { left: len, explorer: self.explorer })
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &[&str], visitor: V) -> Result<V::Value> {
        self.tuple_variant(fields.len(), visitor)
    }
}

#[cfg(test)]
#[allow(dead_code, reason = "only the shape of these types matters")]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Deserialize)]
    enum Word {
        A,
        B,
        C,
    }

    #[derive(Deserialize)]
    enum Form {
        Plain(Word),
        Rare { words: Option<Vec<std::result::Result<f64, String>>> },
    }

    #[derive(Deserialize)]
    enum Kind {
        First(Word, bool),
        Second,
        Third,
        Last(Box<Form>),
    }

    #[test]
    fn each_enum_counts_once_however_deep_it_lies() {
        assert_eq!(count_variants::<(u64, Kind)>(), 4 + 3 + 2 + 2);
    }
}
