//! Errors, with the codes that MongoDB gives for the same mistakes.

use std::borrow::Cow;
use std::fmt;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A request that can't be carried out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The kind of mistake.
    pub code: Code,
    /// Its cause, for a person to read.
    pub message: String,
}

impl Error {
    /// Makes an error.
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Returns early with an [`Error`]: `fail!(BadValue, "unknown operator {name}")`, or `fail!(Location(40228), ...)`.
#[macro_export]
macro_rules! fail {
    ($code:ident $(($number:expr))?, $($message:tt)+) => {
        return Err($crate::Error::new($crate::Code::$code $(($number))?, format!($($message)+)).into())
    };
}

macro_rules! codes {
    ($($name:ident = $number:literal,)*) => {
        /// One of MongoDB's error codes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = concat!("Code ", $number, ".")] $name,)*
            /// A code for which MongoDB has a number but no name.
            Location(i32),
        }

        impl Code {
            /// The `code` of a reply.
            pub fn number(self) -> i32 {
                match self {
                    $(Self::$name => $number,)*
                    Self::Location(number) => number,
                }
            }

            /// The `codeName` of a reply.
            pub fn name(self) -> Cow<'static, str> {
                match self {
                    $(Self::$name => stringify!($name).into(),)*
                    Self::Location(number) => format!("Location{number}").into(),
                }
            }
        }
    };
}

codes! {
    InternalError = 1,
    BadValue = 2,
    NoSuchKey = 4,
    FailedToParse = 9,
    UserNotFound = 11,
    UnsupportedFormat = 12,
    Unauthorized = 13,
    TypeMismatch = 14,
    Overflow = 15,
    InvalidLength = 16,
    ProtocolError = 17,
    AuthenticationFailed = 18,
    IllegalOperation = 20,
    InvalidBSON = 22,
    LockTimeout = 24,
    NamespaceNotFound = 26,
    IndexNotFound = 27,
    PathNotViable = 28,
    NonExistentPath = 29,
    InvalidPath = 30,
    RoleNotFound = 31,
    CannotBackfillArray = 34,
    FileNotOpen = 38,
    FileStreamFailed = 39,
    ConflictingUpdateOperators = 40,
    CursorNotFound = 43,
    LockBusy = 46,
    NamespaceExists = 48,
    MaxTimeMSExpired = 50,
    DollarPrefixedFieldName = 52,
    InvalidIdField = 53,
    NotSingleValueField = 54,
    InvalidDBRef = 55,
    EmptyFieldName = 56,
    DottedFieldName = 57,
    CommandNotFound = 59,
    ImmutableField = 66,
    CannotCreateIndex = 67,
    InvalidOptions = 72,
    InvalidNamespace = 73,
    IndexOptionsConflict = 85,
    IndexKeySpecsConflict = 86,
    ShutdownInProgress = 91,
    OperationFailed = 96,
    DBPathInUse = 98,
    NotExactValueField = 111,
    WriteConflict = 112,
    CommandNotSupported = 115,
    ConflictingOperationInProgress = 117,
    CappedPositionLost = 136,
    ExceededMemoryLimit = 146,
    InvalidPipelineOperator = 168,
    CannotIndexParallelArrays = 171,
    QueryPlanKilled = 175,
    AmbiguousIndexKeyPattern = 181,
    InvalidIndexSpecificationOption = 197,
    QueryFeatureNotAllowed = 224,
    CursorKilled = 237,
    NotImplemented = 238,
    ConversionFailure = 241,
    NoSuchTransaction = 251,
    TransactionTooLarge = 257,
    OperationNotSupportedInTransaction = 263,
    ChangeStreamHistoryLost = 286,
    QueryExceededMemoryLimitNoDiskUseAllowed = 292,
    MechanismUnavailable = 334,
    UnsupportedOpQueryCommand = 352,
    BSONObjectTooLarge = 10334,
    DuplicateKey = 11000,
    Interrupted = 11601,
    OutOfDiskSpace = 14031,
    KeyTooLong = 17280,
    IDLFailedToParse = 40414,
    IDLUnknownField = 40415,
}
