//! The encoding of device messages: fields in order, and a number in front of an enum's.

use crate::Encoder;
use crate::record::Decoder;

pub(crate) trait Field: Sized {
    fn size(&self) -> usize;
    fn write(&self, out: &mut Encoder);
    fn read(input: &mut Decoder) -> Option<Self>;
}

impl Field for u64 {
    fn size(&self) -> usize {
        8
    }

    fn write(&self, out: &mut Encoder) {
        out.raw(&self.to_le_bytes());
    }

    fn read(input: &mut Decoder) -> Option<Self> {
        input.number()
    }
}

impl Field for bool {
    fn size(&self) -> usize {
        8
    }

    fn write(&self, out: &mut Encoder) {
        u64::from(*self).write(out);
    }

    fn read(input: &mut Decoder) -> Option<Self> {
        Some(input.number()? != 0)
    }
}

/// Bytes that are copied as a whole.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bytes(pub Vec<u8>);

fn write_bytes(bytes: &[u8], out: &mut Encoder) {
    (bytes.len() as u64).write(out);
    out.raw(bytes);
}

impl Field for Bytes {
    fn size(&self) -> usize {
        8 + self.0.len()
    }

    fn write(&self, out: &mut Encoder) {
        write_bytes(&self.0, out);
    }

    fn read(input: &mut Decoder) -> Option<Self> {
        Some(Self(input.bytes()?.to_vec()))
    }
}

impl Field for String {
    fn size(&self) -> usize {
        8 + self.len()
    }

    fn write(&self, out: &mut Encoder) {
        write_bytes(self.as_bytes(), out);
    }

    fn read(input: &mut Decoder) -> Option<Self> {
        Some(Self::from_utf8_lossy(input.bytes()?).into_owned())
    }
}

impl<T: Field> Field for Option<T> {
    fn size(&self) -> usize {
        8 + self.as_ref().map_or(0, T::size)
    }

    fn write(&self, out: &mut Encoder) {
        self.is_some().write(out);
        if let Some(value) = self {
            value.write(out);
        }
    }

    fn read(input: &mut Decoder) -> Option<Self> {
        if bool::read(input)? { T::read(input).map(Some) } else { Some(None) }
    }
}

impl<T: Field> Field for Vec<T> {
    fn size(&self) -> usize {
        8 + self.iter().map(T::size).sum::<usize>()
    }

    fn write(&self, out: &mut Encoder) {
        (self.len() as u64).write(out);
        for item in self {
            item.write(out);
        }
    }

    fn read(input: &mut Decoder) -> Option<Self> {
        (0..input.number()?).map(|_| T::read(input)).collect()
    }
}

impl<const N: usize> Field for [u64; N] {
    fn size(&self) -> usize {
        8 * N
    }

    fn write(&self, out: &mut Encoder) {
        out.numbers(self);
    }

    fn read(input: &mut Decoder) -> Option<Self> {
        let mut numbers = [0; N];
        for number in &mut numbers {
            *number = input.number()?;
        }
        Some(numbers)
    }
}

/// Declares a struct that is a [`Field`].
macro_rules! wire_struct {
    ($(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)+
        }

        impl Field for $name {
            fn size(&self) -> usize {
                0 $(+ self.$field.size())+
            }

            fn write(&self, out: &mut Encoder) {
                $(self.$field.write(out);)+
            }

            fn read(input: &mut Decoder) -> Option<Self> {
                Some(Self { $($field: Field::read(input)?,)+ })
            }
        }
    };
}
pub(super) use wire_struct;

/// Declares an enum that is a [`Field`].
macro_rules! wire_enum {
    ($(#[$meta:meta])* $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident $({ $($field:ident: $type:ty),+ })?,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_meta])* $variant $({ $($field: $type),+ })?,)+
        }

        const _: () = {
            enum Tag {
                $($variant,)+
            }

            impl Field for $name {
                fn size(&self) -> usize {
                    match self {
                        $(Self::$variant $({ $($field),+ })? => 8 $($(+ $field.size())+)?,)+
                    }
                }

                fn write(&self, out: &mut Encoder) {
                    match self {
                        $(Self::$variant $({ $($field),+ })? => {
                            (Tag::$variant as u64).write(out);
                            $($($field.write(out);)+)?
                        })+
                    }
                }

                fn read(input: &mut Decoder) -> Option<Self> {
                    match input.number()? {
                        $(tag if tag == Tag::$variant as u64 => {
                            Some(Self::$variant $({ $($field: Field::read(input)?),+ })?)
                        })+
                        _ => None,
                    }
                }
            }
        };
    };
}
pub(super) use wire_enum;
