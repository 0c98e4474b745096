//! The types of BSON.

use std::fmt;

macro_rules! kinds {
    ($($kind:ident = $tag:literal, $name:literal, $rank:literal, $doc:literal;)*) => {
        /// The type of a value. `kind as u8` is its tag in BSON.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Kind {
            $(#[doc = $doc] $kind = $tag,)*
        }

        impl Kind {
            /// Every kind, by rank.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// The kind that has this tag in BSON.
            #[inline]
            pub const fn from_tag(tag: u8) -> Option<Self> {
                match tag {
                    $($tag => Some(Self::$kind),)*
                    _ => None,
                }
            }

            /// The name that `$type` uses.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            /// The place in the order of types, from 1. Kinds of one rank compare by value. Index keys store ranks.
            #[inline]
            pub const fn rank(self) -> u8 {
                match self {
                    $(Self::$kind => $rank,)*
                }
            }
        }
    };
}

kinds! {
    MinKey = 255, "minKey", 1, "The least value.";
    Undefined = 6, "undefined", 2, "Undefined (deprecated).";
    Null = 10, "null", 3, "Null.";
    Double = 1, "double", 4, "A 64-bit float.";
    Int32 = 16, "int", 4, "A 32-bit integer.";
    Int64 = 18, "long", 4, "A 64-bit integer.";
    Decimal = 19, "decimal", 4, "A 128-bit decimal float.";
    String = 2, "string", 5, "UTF-8 text.";
    Symbol = 14, "symbol", 5, "A symbol (deprecated), which compares as a string.";
    Document = 3, "object", 6, "An embedded document.";
    Array = 4, "array", 7, "An array.";
    Binary = 5, "binData", 8, "Bytes with a subtype.";
    ObjectId = 7, "objectId", 9, "An ObjectId.";
    Bool = 8, "bool", 10, "True or false.";
    Date = 9, "date", 11, "Milliseconds since 1970.";
    Timestamp = 17, "timestamp", 12, "Seconds and a counter.";
    Regex = 11, "regex", 13, "A pattern and its options.";
    DbPointer = 12, "dbPointer", 14, "A namespace and an ObjectId (deprecated).";
    JavaScript = 13, "javascript", 15, "JavaScript source.";
    JavaScriptWithScope = 15, "javascriptWithScope", 16, "JavaScript source with variables (deprecated).";
    MaxKey = 127, "maxKey", 17, "The greatest value.";
}

impl Kind {
    /// The kind that `$type` calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }

    /// The first kind of this rank.
    pub(crate) fn from_rank(rank: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.rank() == rank)
    }

    /// Whether this is one of the four kinds of number.
    #[inline]
    pub const fn is_number(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64 | Self::Double | Self::Decimal)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
