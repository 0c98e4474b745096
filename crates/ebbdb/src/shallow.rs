//! Bounds the depth of a serde value while it is serialized, since there is no way to measure it beforehand.

use serde::ser::{self, Error as _, Serialize, Serializer};

/// Wraps a value, a serializer or a part-written compound, and counts the levels that it may still open.
pub(crate) struct Shallow<T> {
    pub inner: T,
    pub levels: usize,
}

impl<T: Serialize + ?Sized> Serialize for Shallow<&T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.inner.serialize(Shallow { inner: serializer, levels: self.levels })
    }
}

/// Methods that hand on their arguments, the last of which may be a value to wrap.
macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),* $(; $value:ident: $generic:ident)?);)*) => {$(
        #[inline]
        fn $method$(<$generic: Serialize + ?Sized>)?(self, $($name: $type,)* $($value: &$generic)?) -> Result<S::Ok, S::Error> {
            self.inner.$method($($name,)* $(&Shallow { inner: $value, levels: self.levels })?)
        }
    )*};
}

/// Methods that open a level.
macro_rules! open {
    ($($method:ident($($name:ident: $type:ty),*) -> $compound:ident;)*) => {$(
        type $compound = Shallow<S::$compound>;

        #[inline]
        fn $method(self, $($name: $type),*) -> Result<Self::$compound, S::Error> {
            let levels = self.levels.checked_sub(1).ok_or_else(too_deep::<S>)?;
            Ok(Shallow { inner: self.inner.$method($($name),*)?, levels })
        }
    )*};
}

#[cold]
fn too_deep<S: Serializer>() -> S::Error {
    S::Error::custom(format_args!("the document is nested more than {} levels deep", ebbdb_query::MAX_DEPTH))
}

impl<S: Serializer> Serializer for Shallow<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    forward! {
        serialize_bool(value: bool);
        serialize_i8(value: i8);
        serialize_i16(value: i16);
        serialize_i32(value: i32);
        serialize_i64(value: i64);
        serialize_i128(value: i128);
        serialize_u8(value: u8);
        serialize_u16(value: u16);
        serialize_u32(value: u32);
        serialize_u64(value: u64);
        serialize_u128(value: u128);
        serialize_f32(value: f32);
        serialize_f64(value: f64);
        serialize_char(value: char);
        serialize_str(value: &str);
        serialize_bytes(value: &[u8]);
        serialize_none();
        serialize_unit();
        serialize_unit_struct(name: &'static str);
        serialize_unit_variant(name: &'static str, index: u32, variant: &'static str);
        serialize_some(; value: T);
        serialize_newtype_struct(name: &'static str; value: T);
    }

    open! {
        serialize_seq(len: Option<usize>) -> SerializeSeq;
        serialize_tuple(len: usize) -> SerializeTuple;
        serialize_tuple_struct(name: &'static str, len: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: &'static str, index: u32, variant: &'static str, len: usize) -> SerializeTupleVariant;
        serialize_map(len: Option<usize>) -> SerializeMap;
        serialize_struct(name: &'static str, len: usize) -> SerializeStruct;
        serialize_struct_variant(name: &'static str, index: u32, variant: &'static str, len: usize) -> SerializeStructVariant;
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        let levels = self.levels.checked_sub(1).ok_or_else(too_deep::<S>)?;
        self.inner.serialize_newtype_variant(name, index, variant, &Shallow { inner: value, levels })
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! compounds {
    ($($compound:ident { $($method:ident($($key:ident)?)),* })*) => {$(
        impl<S: ser::$compound> ser::$compound for Shallow<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Result<(), S::Error> {
                self.inner.$method($($key,)? &Shallow { inner: value, levels: self.levels })
            })*

            #[inline]
            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(key) }
    SerializeStructVariant { serialize_field(key) }
}
