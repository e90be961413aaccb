//! A class file, parsed as far as editing needs. What is not edited is written back byte for byte.

use std::borrow::Cow;

use crate::bytes::{Attribute, Reader, Write};
use crate::code::Code;
use crate::editor::Editor;
use crate::error::{Error, Result, require};
use crate::method::{Header, Method, access};
use crate::pool::Pool;
use crate::{annotations, relocate};

const MAGIC: &[u8] = b"\xca\xfe\xba\xbe";
/// That of JDK 25.
const NEWEST_VERSION: u16 = 69;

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
        for field in &self.fields {
            output.extend(&**field);
        }
        output.count(self.methods.len())?;
        for method in &self.methods {
            output.u16s(&method.declaration);
            output.attributes(&method.attributes)?;
        }
        output.attributes(&self.attributes)?;
        Ok(output)
    }
}
