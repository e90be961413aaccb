//! Ids are hashes of content, so merging profiles is concatenation.

use xxhash_rust::xxh3::xxh3_64;

/// Signed, because Spark reads no unsigned 64-bit column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub i64);

/// Builds an [`Id`] from fields. Its output is part of the storage format.
pub struct IdHasher(u64);

impl IdHasher {
    /// `domain` keeps equal fields of different kinds of row apart.
    pub fn new(domain: &str) -> Self {
        Self(xxh3_64(domain.as_bytes()))
    }

    pub fn number(self, number: i64) -> Self {
        let mut bytes = [0; 16];
        bytes[..8].copy_from_slice(&self.0.to_le_bytes());
        bytes[8..].copy_from_slice(&number.to_le_bytes());
        Self(xxh3_64(&bytes))
    }

    pub fn text(self, text: &str) -> Self {
        self.number(xxh3_64(text.as_bytes()) as i64)
    }

    pub fn finish(self) -> Id {
        Id(self.0 as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn field_boundaries_and_order_matter() {
        let id = |first, second| IdHasher::new("test").text(first).text(second).finish();
        assert_eq!(id("ab", "c"), id("ab", "c"));
        assert_ne!(id("ab", "c"), id("a", "bc"));
        assert_ne!(id("ab", "c"), id("c", "ab"));
    }
}
