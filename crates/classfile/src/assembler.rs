//! Writes inserted code, which runs straight through.

use crate::bytes::Write;
use crate::descriptor::{Descriptor, Type};
use crate::opcode::*;
use crate::pool::Pool;

/// A local variable: a parameter, or one that an edit has added.
#[derive(Clone, Copy, Debug)]
pub struct Local {
    slot: u16,
    opcode_offset: u8,
    size: i32,
}

impl Local {
    /// `this`, at the entry of a method that has one and is no constructor.
    pub const THIS: Local = Local { slot: 0, opcode_offset: 4, size: 1 };

    pub(crate) fn new(slot: u16, declared: Type) -> Local {
        Local { slot, opcode_offset: declared.opcode_offset(), size: declared.size().into() }
    }
}

#[derive(Default)]
pub(crate) struct Snippet {
    pub bytes: Vec<u8>,
    /// The stack's height, from what it was at the start.
    height: i32,
    pub peak: i32,
}

/// Names are in the JVM's form, such as `java/lang/String`.
pub struct Assembler<'a> {
    pub(crate) snippet: &'a mut Snippet,
    pub(crate) pool: &'a mut Pool,
}

impl Assembler<'_> {
    fn emit(&mut self, bytes: &[u8], operands: &[u16], growth: i32) -> &mut Self {
        self.snippet.bytes.extend(bytes);
        self.snippet.bytes.u16s(operands);
        self.snippet.height += growth;
        self.snippet.peak = self.snippet.peak.max(self.snippet.height);
        self
    }

    pub fn null(&mut self) -> &mut Self {
        self.emit(&[ACONST_NULL], &[], 1)
    }

    pub fn int(&mut self, value: i32) -> &mut Self {
        match i16::try_from(value) {
            Ok(small @ 0..=5) => self.emit(&[ICONST_0 + small as u8], &[], 1),
            Ok(short) => self.emit(&[SIPUSH], &[short as u16], 1),
            Err(_) => {
                let index = self.pool.add_integer(value);
                self.constant(index)
            }
        }
    }

    pub(crate) fn constant(&mut self, index: u16) -> &mut Self {
        self.emit(&[LDC_W], &[index], 1)
    }

    /// Copies the one-slot value on top of the stack.
    pub fn dup(&mut self) -> &mut Self {
        self.emit(&[DUP], &[], 1)
    }

    /// Drops the one-slot value on top of the stack.
    pub fn pop(&mut self) -> &mut Self {
        self.emit(&[POP], &[], -1)
    }

    /// Copies the value on top of the stack, if the type has values.
    pub fn dup_value(&mut self, declared: Type) -> &mut Self {
        let opcodes: [&[u8]; 3] = [&[], &[DUP], &[DUP + 3]];
        self.emit(opcodes[declared.size() as usize], &[], declared.size().into())
    }

    fn access(&mut self, [general, first]: [u8; 2], local: Local, growth: i32) -> &mut Self {
        match u8::try_from(local.slot) {
            Ok(slot @ ..4) => self.emit(&[first + 4 * local.opcode_offset + slot], &[], growth),
            Ok(slot) => self.emit(&[general + local.opcode_offset, slot], &[], growth),
            Err(_) => self.emit(&[WIDE, general + local.opcode_offset], &[local.slot], growth),
        }
    }

    pub fn load(&mut self, local: Local) -> &mut Self {
        self.access([ILOAD, ILOAD_0], local, local.size)
    }

    pub fn store(&mut self, local: Local) -> &mut Self {
        self.access([ISTORE, ISTORE_0], local, -local.size)
    }

    fn member(&mut self, opcode: u8, [class, name, descriptor]: [&str; 3], growth: i32) -> &mut Self {
        let index = self.pool.add_member(class, name, descriptor);
        self.emit(&[opcode], &[index], growth)
    }

    pub fn get_field(&mut self, class: &str, name: &str, descriptor: &str) -> &mut Self {
        self.member(GETFIELD, [class, name, descriptor], i32::from(Type(descriptor.as_bytes()).size()) - 1)
    }

    pub fn put_field(&mut self, class: &str, name: &str, descriptor: &str) -> &mut Self {
        self.member(PUTFIELD, [class, name, descriptor], -i32::from(Type(descriptor.as_bytes()).size()) - 1)
    }

    pub fn call_static(&mut self, class: &str, name: &str, descriptor: &str) -> &mut Self {
        self.member(INVOKESTATIC, [class, name, descriptor], call_growth(descriptor))
    }

    pub fn call_virtual(&mut self, class: &str, name: &str, descriptor: &str) -> &mut Self {
        self.member(INVOKEVIRTUAL, [class, name, descriptor], call_growth(descriptor) - 1)
    }

    pub(crate) fn new_object_array(&mut self) -> &mut Self {
        let class = self.pool.add_class(b"java/lang/Object");
        self.emit(&[ANEWARRAY], &[class], 0)
    }

    pub(crate) fn load_element(&mut self) -> &mut Self {
        self.emit(&[AALOAD], &[], -1)
    }

    pub(crate) fn store_element(&mut self) -> &mut Self {
        self.emit(&[AASTORE], &[], -3)
    }

    fn cast(&mut self, class: &[u8]) -> &mut Self {
        let class = self.pool.add_class(class);
        self.emit(&[CHECKCAST], &[class], 0)
    }

    /// Turns the value on top of the stack into an object. For `void` that is null.
    pub fn box_value(&mut self, declared: Type) -> &mut Self {
        match wrapper(declared) {
            Some((letter, class, _)) => self.call_static(class, "valueOf", &format!("({letter})L{class};")),
            None if declared.size() == 0 => self.null(),
            None => self,
        }
    }

    /// The reverse of [`Assembler::box_value`].
    pub fn unbox_value(&mut self, declared: Type) -> &mut Self {
        match (wrapper(declared), declared.class()) {
            (Some((letter, class, getter)), _) => {
                self.cast(class.as_bytes()).call_virtual(class, getter, &format!("(){letter}"))
            }
            (_, Some(class)) => self.cast(class),
            _ => self.pop(),
        }
    }
}

fn call_growth(descriptor: &str) -> i32 {
    let descriptor = Descriptor::parse(descriptor.as_bytes()).expect("inserted calls have valid descriptors");
    i32::from(descriptor.result.size()) - i32::from(descriptor.size())
}

/// A primitive type's letter, its box, and the method that opens the box.
fn wrapper(declared: Type) -> Option<(char, &'static str, &'static str)> {
    const WRAPPERS: [(char, &str, &str); 8] = [
        ('Z', "java/lang/Boolean", "booleanValue"),
        ('B', "java/lang/Byte", "byteValue"),
        ('C', "java/lang/Character", "charValue"),
        ('S', "java/lang/Short", "shortValue"),
        ('I', "java/lang/Integer", "intValue"),
        ('J', "java/lang/Long", "longValue"),
        ('F', "java/lang/Float", "floatValue"),
        ('D', "java/lang/Double", "doubleValue"),
    ];
    WRAPPERS.into_iter().find(|wrapper| declared.0 == [wrapper.0 as u8])
}
