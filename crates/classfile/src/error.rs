//! Why a class or a method is left as it is.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    Malformed,
    /// The major version of a class file whose format may have changed.
    NewerVersion(u16),
    /// The code, a branch or the constant pool would outgrow the format.
    TooLarge,
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::Malformed => write!(formatter, "malformed"),
            Error::NewerVersion(major) => write!(formatter, "class file version {major} is too new"),
            Error::TooLarge => write!(formatter, "too large"),
        }
    }
}

impl std::error::Error for Error {}

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) fn require(is_well_formed: bool) -> Result<()> {
    if is_well_formed { Ok(()) } else { Err(Error::Malformed) }
}

/// Narrows a size or an offset to its width in the format.
pub(crate) fn fit<T: TryFrom<U>, U>(number: U) -> Result<T> {
    number.try_into().map_err(|_| Error::TooLarge)
}
