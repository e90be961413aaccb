//! A class file, parsed as far as editing needs. What is not edited is written back byte for byte.

use std::borrow::Cow;

use crate::bytes::{Attribute, Reader, Write};
use crate::code::Code;
use crate::descriptor::Descriptor;
use crate::editor::Editor;
use crate::error::{Error, Result, require};
use crate::pool::{self, Pool};
use crate::{annotations, relocate};

const MAGIC: &[u8] = b"\xca\xfe\xba\xbe";
/// That of JDK 25.
const NEWEST_VERSION: u16 = 69;

/// The flags of classes, fields and methods.
pub mod access {
    pub const PUBLIC: u16 = 0x1;
    pub const PRIVATE: u16 = 0x2;
    pub const STATIC: u16 = 0x8;
    pub const FINAL: u16 = 0x10;
    pub const BRIDGE: u16 = 0x40;
    pub const NATIVE: u16 = 0x100;
    pub const SYNTHETIC: u16 = 0x1000;
}

pub(crate) struct Header {
    pub major: u16,
    pub this: u16,
    pub name: String,
    pub superclass: Option<String>,
}

pub struct Class<'a> {
    /// The magic number and the version.
    start: &'a [u8],
    pool: Pool,
    header: Header,
    /// From the flags to the interfaces.
    declaration: &'a [u8],
    fields: Vec<Cow<'a, [u8]>>,
    methods: Vec<Method<'a>>,
    attributes: Vec<Attribute<'a>>,
    is_changed: bool,
}

pub struct Method<'a> {
    pub name: String,
    descriptor: Vec<u8>,
    /// The flags, and the indexes of the name and the descriptor.
    declaration: [u16; 3],
    attributes: Vec<(u16, Cow<'a, [u8]>)>,
    /// The position of `Code` among the attributes.
    code: Option<usize>,
}

impl<'a> Method<'a> {
    fn parse(input: &mut Reader<'a>, pool: &Pool) -> Result<Method<'a>> {
        let declaration = [input.u16()?, input.u16()?, input.u16()?];
        let (name, descriptor) = (pool.text(declaration[1])?.into_owned(), pool.utf8(declaration[2])?.to_vec());
        Descriptor::parse(&descriptor)?;
        let attributes = Vec::from_iter(input.attributes()?.into_iter().map(|(name, content)| (name, content.into())));
        let code = attributes.iter().position(|attribute| pool.utf8(attribute.0) == Ok(b"Code"));
        Ok(Method { name, descriptor, declaration, attributes, code })
    }

    /// Whether it has any of these [`access`] flags.
    pub fn is(&self, flags: u16) -> bool {
        self.declaration[0] & flags != 0
    }

    pub fn is_constructor(&self) -> bool {
        self.name == "<init>"
    }

    pub fn has_code(&self) -> bool {
        self.code.is_some()
    }

    pub fn descriptor(&self) -> Cow<'_, str> {
        pool::decode(&self.descriptor)
    }

    pub fn signature(&self) -> Descriptor<'_> {
        Descriptor::parse(&self.descriptor).expect("it was parsed with the class")
    }

    /// The number of parameters, without `this`.
    pub fn arity(&self) -> usize {
        self.signature().parameters.len()
    }
}

impl<'a> Class<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Class<'a>> {
        let mut input = Reader(bytes);
        require(input.take(MAGIC.len())? == MAGIC)?;
        let (_minor, major) = (input.u16()?, input.u16()?);
        if major > NEWEST_VERSION {
            return Err(Error::NewerVersion(major));
        }
        let start = input.since(Reader(bytes));
        let pool = Pool::parse(&mut input)?;

        let before = input;
        let (_flags, this, superclass) = (input.u16()?, input.u16()?, input.u16()?);
        let superclass = (superclass != 0).then(|| pool.class_name(superclass)).transpose()?.map(Cow::into_owned);
        let header = Header { major, this, name: pool.class_name(this)?.into_owned(), superclass };
        input.list(Reader::u16)?;
        let declaration = input.since(before);

        let fields = input.list(|input| {
            let before = *input;
            input.take(6)?;
            input.attributes()?;
            Ok(input.since(before).into())
        })?;
        let methods = input.list(|input| Method::parse(input, &pool))?;
        let attributes = input.attributes()?;
        require(input.0.is_empty())?;
        Ok(Class { start, pool, header, declaration, fields, methods, attributes, is_changed: false })
    }

    /// In the JVM's form, such as `java/util/Map$Entry`.
    pub fn name(&self) -> &str {
        &self.header.name
    }

    pub fn superclass(&self) -> Option<&str> {
        self.header.superclass.as_deref()
    }

    /// Without a directory.
    pub fn source_file(&self) -> Option<Cow<'_, str>> {
        let (_, content) = self.attributes.iter().find(|attribute| self.pool.utf8(attribute.0) == Ok(b"SourceFile"))?;
        self.pool.text(Reader(content).u16().ok()?).ok()
    }

    /// The descriptors of the annotations that a method has at run time.
    pub fn annotations(&self, method: &Method) -> Vec<Cow<'_, str>> {
        let lists = method.attributes.iter().filter(|list| self.pool.utf8(list.0) == Ok(b"RuntimeVisibleAnnotations"));
        let types = lists.filter_map(|(_, list)| annotations::types(list).ok()).flatten();
        types.filter_map(|index| self.pool.text(index).ok()).collect()
    }

    /// Whether the JVM relies on a method's doing nothing: `Object`'s constructor, or a finalizer that it can skip.
    pub fn must_stay_empty(&self, method: &Method) -> bool {
        let size = || Reader(method.attributes[method.code?].1.get(4..)?).block().ok().map(<[u8]>::len);
        method.is_constructor() && self.superclass().is_none()
            || method.name == "finalize" && method.descriptor == b"()V" && size() == Some(1)
    }

    pub fn methods(&self) -> &[Method<'a>] {
        &self.methods
    }

    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// Inserts into the method at `index` what `insert` asks for. It stays as it was on an error, without code,
    /// or if it [must stay empty](Self::must_stay_empty).
    pub fn edit(&mut self, index: usize, insert: impl FnOnce(&mut Editor)) -> Result<()> {
        let method = &self.methods[index];
        let Some(position) = method.code.filter(|_| !self.must_stay_empty(method)) else { return Ok(()) };
        let code = Code::parse(&method.attributes[position].1)?;
        require(method.signature().size() + u16::from(!method.is(access::STATIC)) <= code.max_locals)?;
        let (locals, snippets) = Default::default();
        let mut editor = Editor { header: &self.header, method, code: &code, pool: &mut self.pool, locals, snippets };
        insert(&mut editor);
        if !editor.snippets.is_empty() {
            let edited = relocate::write(&mut editor)?;
            self.methods[index].attributes[position].1 = edited.into();
            self.is_changed = true;
        }
        Ok(())
    }

    /// A class that is loaded already cannot take this.
    pub fn add_field(&mut self, flags: u16, name: &str, descriptor: &str) {
        let mut field = Vec::new();
        field.u16s(&[flags, self.pool.add_utf8(name.as_bytes()), self.pool.add_utf8(descriptor.as_bytes()), 0]);
        self.fields.push(field.into());
        self.is_changed = true;
    }

    /// Refers to another class in place of `from`, whose name must be part of no other text.
    pub fn rename(&mut self, from: &str, to: &str) {
        self.pool.replace(from, to);
        self.is_changed = true;
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut output = self.start.to_vec();
        self.pool.write(&mut output)?;
        output.extend(self.declaration);
        output.count(self.fields.len())?;
        self.fields.iter().for_each(|field| output.extend(&**field));
        output.count(self.methods.len())?;
        for method in &self.methods {
            output.u16s(&method.declaration);
            output.attributes(&method.attributes)?;
        }
        output.attributes(&self.attributes)?;
        Ok(output)
    }
}
