//! How each method is counted, and under which number.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use ascribe_classfile::{Class, Member, Method, access};
use ascribe_wire::calls::{Arena, MethodKind};

use super::class_path::ClassPath;

/// The intrinsics of JDK 8, which marks none. Boxes and string builders are among them because C2 removes their calls.
const JDK_8_INTRINSICS: &[(&str, &str)] = &[
    ("java/lang/Math", "abs sin cos tan atan2 sqrt log log10 pow exp min max"),
    ("java/lang/Math", "addExact decrementExact incrementExact multiplyExact negateExact subtractExact"),
    (
        "java/lang/Integer",
        "numberOfLeadingZeros numberOfTrailingZeros bitCount reverseBytes valueOf(I) intValue toString(I)",
    ),
    ("java/lang/Long", "numberOfLeadingZeros numberOfTrailingZeros bitCount reverseBytes valueOf(J) longValue"),
    ("java/lang/Short", "reverseBytes valueOf(S) shortValue"),
    ("java/lang/Character", "reverseBytes valueOf(C) charValue"),
    ("java/lang/Float", "floatToIntBits valueOf(F) floatValue"),
    ("java/lang/Double", "doubleToLongBits valueOf(D) doubleValue"),
    ("java/lang/Byte", "valueOf(B) byteValue"),
    ("java/lang/Boolean", "valueOf(Z) booleanValue"),
    ("java/lang/String", "<init>(Ljava/lang/String;)"),
    ("java/lang/StringBuilder", BUILDER_INTRINSICS),
    ("java/lang/StringBuffer", BUILDER_INTRINSICS),
    ("java/lang/ref/Reference", "get"),
    ("java/lang/invoke/MethodHandleImpl", "profileBoolean"),
    ("java/util/Arrays", "equals([C[C) copyOf([Ljava/lang/Object;ILjava/lang/Class;)"),
    ("java/util/Arrays", "copyOfRange([Ljava/lang/Object;IILjava/lang/Class;)"),
    ("java/nio/Buffer", "checkIndex(I)"),
    ("java/math/BigInteger", "multiplyToLen implSquareToLen implMulAdd implMontgomeryMultiply implMontgomerySquare"),
    ("sun/misc/Unsafe", "getAndAddInt getAndAddLong getAndSetInt getAndSetLong getAndSetObject"),
    ("sun/nio/cs/ISO_8859_1$Encoder", "encodeISOArray"),
    ("com/sun/crypto/provider/AESCrypt", "implEncryptBlock implDecryptBlock"),
    ("com/sun/crypto/provider/CipherBlockChaining", "implEncrypt implDecrypt"),
    ("com/sun/crypto/provider/GHASH", "processBlocks"),
    ("sun/security/provider/DigestBase", "implCompressMultiBlock0"),
    ("sun/security/provider/SHA", "implCompress0"),
    ("sun/security/provider/SHA2", "implCompress0"),
    ("sun/security/provider/SHA5", "implCompress0"),
];
const BUILDER_INTRINSICS: &str =
    "<init>() <init>(I) <init>(Ljava/lang/String;) append(C) append(I) append(Ljava/lang/String;) toString";
const MARKS: [&str; 2] =
    ["Ljdk/internal/vm/annotation/IntrinsicCandidate;", "Ljdk/internal/HotSpotIntrinsicCandidate;"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counting {
    /// By a probe of its own.
    Inside,
    /// At its call sites.
    Native,
    /// At its call sites, since compiled code may not run it. Nothing inside it is counted.
    Intrinsic,
    /// At its call sites, since the JVM relies on its being empty.
    Empty,
}

/// What call sites need to know of a class.
struct Outline {
    name: String,
    file: String,
    superclass: Option<String>,
    /// By the hash of name and descriptor, in order.
    methods: Vec<(u64, Counting)>,
}

/// The declaration of a method that is called.
pub struct Target {
    class: Arc<Outline>,
    pub counting: Counting,
}

impl Target {
    pub fn class(&self) -> &str {
        &self.class.name
    }
}

pub struct Catalog {
    arena: &'static Arena,
    class_path: ClassPath,
    is_jdk_8: bool,
    /// `None` for a class that was looked for in vain.
    outlines: HashMap<String, Option<Arc<Outline>>>,
    /// Of methods and texts, by the hash of their content.
    numbers: HashMap<u64, u32>,
}

fn hash(content: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(content)
}

fn is_jdk_8_intrinsic(class: &str, method: &Method) -> bool {
    let rows = JDK_8_INTRINSICS.iter().filter(|row| row.0 == class);
    let mut parameters = rows.flat_map(|row| row.1.split(' ')).filter_map(|entry| entry.strip_prefix(&method.name));
    !method.is(access::BRIDGE) && parameters.any(|parameters| method.descriptor().starts_with(parameters))
}

impl Catalog {
    pub fn new(arena: &'static Arena, class_path: ClassPath, is_jdk_8: bool) -> Catalog {
        Catalog { arena, class_path, is_jdk_8, outlines: HashMap::new(), numbers: HashMap::new() }
    }

    pub fn counting(&self, class: &Class, method: &Method) -> Counting {
        let is_intrinsic = || match self.is_jdk_8 {
            true => is_jdk_8_intrinsic(class.name(), method),
            // A bridge has the annotations of the method that it calls.
            false => {
                !method.is(access::BRIDGE) && class.annotations(method).iter().any(|mark| MARKS.contains(&&**mark))
            }
        };
        match &*method.name {
            _ if method.is(access::NATIVE) => Counting::Native,
            _ if class.must_stay_empty(method) => Counting::Empty,
            // These are only marked for the JIT to recognise, and run the program's code.
            "invoke" | "forEachRemaining" => Counting::Inside,
            _ if is_intrinsic() => Counting::Intrinsic,
            _ => Counting::Inside,
        }
    }

    fn outline_of(&self, class: &Class) -> Arc<Outline> {
        let entry = |method: &Method| (hash((&*method.name, &*method.descriptor())), self.counting(class, method));
        let mut methods: Vec<_> = class.methods().iter().map(entry).collect();
        methods.sort_unstable_by_key(|&(selector, _)| selector);
        let (name, superclass) = (class.name().to_owned(), class.superclass().map(str::to_owned));
        Arc::new(Outline { name, file: class.source_file().unwrap_or_default().into_owned(), superclass, methods })
    }

    /// Notes a class that is loading. Returns whether it was looked for in vain before.
    pub fn learn(&mut self, class: &Class) -> bool {
        matches!(self.outlines.insert(class.name().to_owned(), Some(self.outline_of(class))), Some(None))
    }

    fn outline(&mut self, name: &str) -> Option<Arc<Outline>> {
        if let Some(known) = self.outlines.get(name) {
            return known.clone();
        }
        let outline = self.class_path.read(name).and_then(|file| Some(self.outline_of(&Class::parse(&file).ok()?)));
        self.outlines.insert(name.to_owned(), outline.clone());
        outline
    }

    /// Finds the class that declares a method, as the JVM will.
    pub fn resolve(&mut self, callee: &Member) -> Option<Target> {
        /// Files that the JVM will refuse can extend each other.
        const MOST_SUPERCLASSES: usize = 256;

        let selector = hash((&*callee.name, &*callee.descriptor));
        let mut class = self.outline(if callee.class.starts_with('[') { "java/lang/Object" } else { &callee.class })?;
        for _ in 0..MOST_SUPERCLASSES {
            if let Ok(index) = class.methods.binary_search_by_key(&selector, |&(selector, _)| selector) {
                return Some(Target { counting: class.methods[index].1, class });
            }
            class = self.outline(class.superclass.as_ref()?)?;
        }
        None
    }

    /// The texts are the method's class, name and file.
    pub fn number(&mut self, kind: MethodKind, texts: [&str; 3], line: u16) -> i32 {
        let names = self.arena.names();
        let texts = texts.map(|text| *self.numbers.entry(hash(text)).or_insert_with(|| names.add_text(text)));
        *self.numbers.entry(hash((kind as u8, texts, line))).or_insert_with(|| names.add_method(kind, texts, line))
            as i32
    }

    pub fn number_of(&mut self, target: &Target, name: &str) -> i32 {
        let kind = if target.counting == Counting::Native { MethodKind::Native } else { MethodKind::Java };
        self.number(kind, [&target.class.name, name, &target.class.file], 0)
    }
}
