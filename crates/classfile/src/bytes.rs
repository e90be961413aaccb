//! Big-endian numbers and attribute lists.

use crate::error::{Error, Result, fit};

#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

/// The index of an attribute's name, and its content.
pub type Attribute<'a> = (u16, &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, size: usize) -> Result<&'a [u8]> {
        self.0.split_off(..size).ok_or(Error::Malformed)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| Error::Malformed)
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    /// Bytes that follow their 32-bit length.
    pub fn block(&mut self) -> Result<&'a [u8]> {
        let size = self.array().map(u32::from_be_bytes)?;
        self.take(size as usize)
    }

    /// Items that follow their 16-bit count.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.u16()?).map(|_| item(self)).collect()
    }

    pub fn attributes(&mut self) -> Result<Vec<Attribute<'a>>> {
        self.list(|input| Ok((input.u16()?, input.block()?)))
    }

    /// What has been read since the reader was `earlier`.
    pub fn since(self, earlier: Reader<'a>) -> &'a [u8] {
        &earlier.0[..earlier.0.len() - self.0.len()]
    }
}

pub trait Write {
    fn u16s(&mut self, numbers: &[u16]);
    fn count(&mut self, count: usize) -> Result<()>;
    fn block(&mut self, content: &[u8]) -> Result<()>;
    fn attributes(&mut self, attributes: &[(u16, impl AsRef<[u8]>)]) -> Result<()>;
}

impl Write for Vec<u8> {
    fn u16s(&mut self, numbers: &[u16]) {
        self.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
    }

    fn count(&mut self, count: usize) -> Result<()> {
        fit(count).map(|count| self.u16s(&[count]))
    }

    fn block(&mut self, content: &[u8]) -> Result<()> {
        self.extend(fit::<u32, _>(content.len())?.to_be_bytes());
        self.extend(content);
        Ok(())
    }

    fn attributes(&mut self, attributes: &[(u16, impl AsRef<[u8]>)]) -> Result<()> {
        self.count(attributes.len())?;
        for (name, content) in attributes {
            self.u16s(&[*name]);
            self.block(content.as_ref())?;
        }
        Ok(())
    }
}
