//! The types of an exported recording. Their fields are in the JDK's order, which some readers assume.

use super::encoding::Encoder;
use crate::export::Table;

const EVENT: &str = "jdk.jfr.Event";
const ANNOTATION: &str = "java.lang.annotation.Annotation";
/// The types whose values lie in constant pools.
pub(super) const POOLED: [&str; 10] = [
    "java.lang.Thread",
    "java.lang.Class",
    "jdk.types.StackTrace",
    "jdk.types.Method",
    "jdk.types.Symbol",
    "jdk.types.FrameType",
    "jdk.types.ThreadState",
    "jdk.types.ThreadGroup",
    "jdk.types.ClassLoader",
    "jdk.types.Package",
];

/// The name, the supertype, the label, and the fields. A field is `name:type`, and may go on with `:annotation=value`.
#[rustfmt::skip]
const TYPES: [(&str, &str, &str, &[&str]); 25] = [
    ("boolean", "", "", &[]),
    ("int", "", "", &[]),
    ("long", "", "", &[]),
    ("java.lang.String", "", "", &[]),
    ("jdk.jfr.Label", ANNOTATION, "", &["value:java.lang.String"]),
    ("jdk.jfr.Timestamp", ANNOTATION, "", &["value:java.lang.String"]),
    ("jdk.jfr.Timespan", ANNOTATION, "", &["value:java.lang.String"]),
    ("jdk.jfr.DataAmount", ANNOTATION, "", &["value:java.lang.String"]),
    ("jdk.types.Symbol", "", "Symbol", &["string:java.lang.String"]),
    ("jdk.types.FrameType", "", "Frame Type", &["description:java.lang.String"]),
    ("jdk.types.ThreadState", "", "Thread State", &["name:java.lang.String"]),
    ("jdk.types.ThreadGroup", "", "Thread Group", &["parent:jdk.types.ThreadGroup", "name:java.lang.String"]),
    ("jdk.types.ClassLoader", "", "Class Loader", &["type:java.lang.Class", "name:jdk.types.Symbol"]),
    ("jdk.types.Package", "", "Package", &["name:jdk.types.Symbol"]),
    ("java.lang.Thread", "", "Thread", &[
        "osName:java.lang.String", "osThreadId:long", "javaName:java.lang.String", "javaThreadId:long",
        "group:jdk.types.ThreadGroup",
    ]),
    ("java.lang.Class", "", "Class", &[
        "classLoader:jdk.types.ClassLoader", "name:jdk.types.Symbol", "package:jdk.types.Package", "modifiers:int",
    ]),
    ("jdk.types.Method", "", "Method", &[
        "type:java.lang.Class", "name:jdk.types.Symbol", "descriptor:jdk.types.Symbol", "modifiers:int",
        "hidden:boolean",
    ]),
    ("jdk.types.StackFrame", "", "", &[
        "method:jdk.types.Method", "lineNumber:int", "bytecodeIndex:int", "type:jdk.types.FrameType",
    ]),
    ("jdk.types.StackTrace", "", "Stack Trace", &["truncated:boolean", "frames:jdk.types.StackFrame[]"]),
    ("jdk.ExecutionSample", EVENT, "Method Profiling Sample", &[
        START, "sampledThread:java.lang.Thread", STACK, "state:jdk.types.ThreadState",
    ]),
    ("jdk.ObjectAllocationSample", EVENT, "Object Allocation Sample", &[
        START, THREAD, STACK, "objectClass:java.lang.Class", "weight:long:jdk.jfr.DataAmount=BYTES",
    ]),
    ("jdk.JavaMonitorEnter", EVENT, "Java Monitor Blocked", &[
        START, DURATION, THREAD, STACK, "monitorClass:java.lang.Class", "previousOwner:java.lang.Thread", "address:long",
    ]),
    ("jdk.ActiveSetting", EVENT, "Recording Setting", &[
        START, DURATION, THREAD, STACK, "id:long", "name:java.lang.String", "value:java.lang.String",
    ]),
    ("jdk.JVMInformation", EVENT, "JVM Information", &[START, "javaArguments:java.lang.String", "pid:long"]),
    ("ascribe.Amount", EVENT, "Amount", &[
        START, DURATION, THREAD, STACK, "metric:java.lang.String", "unit:java.lang.String", "value:long",
    ]),
];
const START: &str = "startTime:long:jdk.jfr.Timestamp=TICKS";
const DURATION: &str = "duration:long:jdk.jfr.Timespan=TICKS";
const THREAD: &str = "eventThread:java.lang.Thread";
const STACK: &str = "stackTrace:jdk.types.StackTrace";

/// 0 and 1 are the records of the metadata and of the pools.
pub(super) fn id_of(name: &str) -> i64 {
    2 + TYPES.iter().position(|known| known.0 == name).expect("the type is in the table") as i64
}

struct Element {
    name: &'static str,
    attributes: Vec<(&'static str, String)>,
    children: Vec<Element>,
}

impl Element {
    fn new(name: &'static str, attributes: Vec<(&'static str, String)>) -> Self {
        Self { name, attributes, children: Vec::new() }
    }

    fn annotation(class: &str, value: &str) -> Self {
        Self::new("annotation", vec![("class", id_of(class).to_string()), ("value", value.into())])
    }

    fn field(text: &str) -> Self {
        let mut parts = text.split(':');
        let (name, class) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let item = class.trim_end_matches("[]");
        let mut field = Self::new("field", vec![("name", name.into()), ("class", id_of(item).to_string())]);
        if item != class {
            field.attributes.push(("dimension", "1".into()));
        }
        if POOLED.contains(&item) {
            field.attributes.push(("constantPool", "true".into()));
        }
        field
            .children
            .extend(parts.filter_map(|it| it.split_once('=')).map(|(class, value)| Self::annotation(class, value)));
        field
    }

    fn class(&(name, supertype, label, fields): &(&str, &str, &str, &[&str])) -> Self {
        let mut class = Self::new("class", vec![("name", name.into()), ("id", id_of(name).to_string())]);
        if !supertype.is_empty() {
            class.attributes.push(("superType", supertype.into()));
        } else if fields.len() == 1 && name != "jdk.types.Package" {
            class.attributes.push(("simpleType", "true".into()));
        }
        class.children.extend(fields.iter().map(|field| Self::field(field)));
        if !label.is_empty() {
            class.children.push(Self::annotation("jdk.jfr.Label", label));
        }
        class
    }

    fn encode(&self, strings: &mut Table<String>, out: &mut Encoder) {
        out.number(strings.index(self.name.into())).count(self.attributes.len());
        for (key, value) in &self.attributes {
            out.number(strings.index((*key).into())).number(strings.index(value.clone()));
        }
        out.count(self.children.len());
        for child in &self.children {
            child.encode(strings, out);
        }
    }
}

pub(super) fn write(out: &mut Encoder) {
    let classes =
        Element { children: TYPES.iter().map(Element::class).collect(), ..Element::new("metadata", Vec::new()) };
    let region = Element::new("region", vec![("locale", "en_US".into()), ("gmtOffset", "0".into())]);
    let (mut strings, mut tree) = (Table::new(), Encoder::default());
    Element { children: vec![classes, region], ..Element::new("root", Vec::new()) }.encode(&mut strings, &mut tree);
    out.record(0, |out| {
        // Its time, its duration, and its version.
        out.number(0).number(0).number(1).count(strings.items.len());
        for string in &strings.items {
            out.text(string);
        }
        out.0.extend(tree.0);
    });
}
