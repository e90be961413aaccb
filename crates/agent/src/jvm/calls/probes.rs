//! The code that is inserted to count calls.
//!
//! ```text
//! entry:        calls = AscribeCalls.enter(METHOD); saved = calls.previous; own = calls.current
//! every exit:   calls.current = saved       a bare store, which cannot overflow the stack
//! each handler: calls.current = own
//! ```

use ascribe_classfile::opcode::{GETSTATIC, INVOKEDYNAMIC, INVOKEINTERFACE, INVOKEVIRTUAL, NEW, PUTSTATIC};
use ascribe_classfile::{Class, Editor, Instruction, Local, Member, Method, Place, Type, access};
use ascribe_wire::calls::{Builder, Config, MethodKind};

use super::catalog::{Catalog, Counting};

pub const HELPER: &str = "java/lang/AscribeCalls";
pub const HELPER_TYPE: &str = "Ljava/lang/AscribeCalls;";
pub const THREAD: &str = "java/lang/Thread";

/// The methods that are counted at call sites and that classes override. Whether a call reached one shows only when it
/// returns: every method of the same name and descriptor claims the calls that it gets.
const OVERRIDDEN: [(&str, &str, &str); 3] = [
    ("java/lang/Object", "hashCode", "()I"),
    ("java/lang/Object", "clone", "()Ljava/lang/Object;"),
    ("java/lang/ref/Reference", "get", "()Ljava/lang/Object;"),
];

/// A call that its caller counts, with the callee's number.
enum Site {
    /// With the index of its class in the constant pool.
    Native(i32, u16),
    Leaf(i32),
    Overridable(i32),
}

struct Probes<'a> {
    catalog: &'a mut Catalog,
    config: &'a Config,
    class: String,
    file: String,
}

/// Returns what is not counted, and why.
pub fn insert(class: &mut Class, catalog: &mut Catalog, config: &Config) -> Vec<(String, String)> {
    let was_missed = catalog.learn(class);
    let (name, file) = (class.name().to_owned(), class.source_file().unwrap_or_default().into_owned());
    let mut probes = Probes { catalog, config, class: name, file };
    let mut gaps = Vec::new();
    for index in 0..class.methods().len() {
        let method = &class.methods()[index];
        let (counting, is_admitted) =
            (probes.catalog.counting(class, method), probes.admits(&probes.class, &method.name));
        let gap = match class.edit(index, |editor| probes.insert(editor, counting, is_admitted)) {
            Err(error) => Some(error.to_string()),
            Ok(()) if counting == Counting::Native && was_missed => {
                Some("it is native, and some callers loaded before its class could be found".into())
            }
            Ok(()) => None,
        };
        if is_admitted && let Some(reason) = gap {
            gaps.push((format!("{}.{}", probes.class, class.methods()[index].name), reason));
        }
    }
    gaps
}

fn store_current(editor: &mut Editor, place: Place, calls: Local, context: Local) {
    editor.at(place).load(calls).load(context).put_field(HELPER, "current", "I");
}

impl Probes<'_> {
    fn admits(&self, class: &str, method: &str) -> bool {
        let filter = &self.config.filter;
        filter.is_empty() || filter.admits(&format!("{}.{method}", class.replace('/', ".")))
    }

    fn overrides(&self, method: &Method) -> bool {
        let is_same = |&(class, name, descriptor)| {
            method.name == name && method.descriptor() == descriptor && self.class != class
        };
        !method.is(access::STATIC) && OVERRIDDEN.iter().any(is_same)
    }

    fn ends_thread(&self, method: &Method) -> bool {
        matches!(
            (&*self.class, &*method.name),
            (THREAD, "exit") | ("java/lang/VirtualThread", "afterDone" | "afterTerminate")
        )
    }

    fn insert(&mut self, editor: &mut Editor, counting: Counting, is_admitted: bool) {
        let method = editor.method();
        let calls = match counting {
            Counting::Inside if is_admitted => Some(self.count(editor)),
            Counting::Intrinsic => {
                editor.at(Place::Entry).call_static(HELPER, "mute", &format!("(){HELPER_TYPE}"));
                Some(restore_at_exits(editor))
            }
            _ => None,
        };
        match calls {
            _ if !self.overrides(method) => {}
            Some(calls) => _ = editor.at(Place::Return).load(calls).int(0).put_field(HELPER, "isUnclaimed", "Z"),
            None => _ = editor.at(Place::Return).call_static(HELPER, "claim", "()V"),
        }
        if self.ends_thread(method) {
            let this = editor.add_local(Type::OBJECT);
            editor.at(Place::Entry).load(Local::THIS).store(this);
            editor.at(Place::Return).load(this).call_static(HELPER, "release", "(Ljava/lang/Object;)V");
        }
    }

    fn count(&mut self, editor: &mut Editor) -> Local {
        let lines = editor.lines();
        let first_line = lines.first().map_or(0, |&(_, line)| line);
        let number =
            self.catalog.number(MethodKind::Java, [&self.class, &editor.method().name, &self.file], first_line);
        editor.at(Place::Entry).int(number).call_static(HELPER, "enter", &format!("(I){HELPER_TYPE}"));
        let calls = restore_at_exits(editor);
        if self.config.builder == Builder::Sites {
            announce_lines(editor, calls, &lines);
        }

        let site = |instruction: &Instruction| Some((instruction.pc, self.site(editor, instruction)?));
        let sites: Vec<_> = editor.instructions().iter().filter_map(site).collect();
        let needs_own = editor.has_handlers() || sites.iter().any(|(_, site)| matches!(site, Site::Native(..)));
        let own = needs_own.then(|| editor.add_local(Type::INT));
        if let Some(own) = own {
            editor.at(Place::Entry).load(calls).get_field(HELPER, "current", "I").store(own);
            store_current(editor, Place::Catch, calls, own);
        }
        for (pc, site) in sites {
            match site {
                Site::Native(callee, class) => {
                    // What a class loader does to link the call is the caller's work. The boot loader runs no Java.
                    if !self.class.starts_with("java/") && !self.class.starts_with("jdk/") {
                        editor.resolve_class(Place::Before(pc), class);
                    }
                    editor.at(Place::Before(pc)).load(calls).int(callee).call_virtual(HELPER, "enterNative", "(I)V");
                    if let Some(own) = own {
                        store_current(editor, Place::After(pc), calls, own);
                    }
                }
                Site::Leaf(callee) => {
                    editor.at(Place::Before(pc)).load(calls).int(callee).call_virtual(HELPER, "countLeaf", "(I)V");
                }
                Site::Overridable(callee) => {
                    editor.at(Place::Before(pc)).load(calls).int(1).put_field(HELPER, "isUnclaimed", "Z");
                    editor.at(Place::After(pc)).load(calls).int(callee).call_virtual(
                        HELPER,
                        "countIfUnclaimed",
                        "(I)V",
                    );
                }
            }
        }
        calls
    }

    fn site(&mut self, editor: &Editor, instruction: &Instruction) -> Option<Site> {
        let index = instruction.callee()?;
        let mut callee = editor.pool().member(index).ok()?;
        let is_virtual =
            matches!(instruction.opcode, INVOKEVIRTUAL | INVOKEINTERFACE) && !callee.class.starts_with('[');
        // An interface may declare it again, and still leave it to `Object`.
        if instruction.opcode == INVOKEINTERFACE && callee.name == OVERRIDDEN[0].1 {
            callee = Member { class: OVERRIDDEN[0].0.into(), ..callee };
        }
        let target = self.catalog.resolve(&callee).filter(|target| target.counting != Counting::Inside)?;
        let number =
            self.admits(target.class(), &callee.name).then(|| self.catalog.number_of(&target, &callee.name))?;
        Some(match target.counting {
            _ if is_virtual && OVERRIDDEN.contains(&(target.class(), &callee.name, &callee.descriptor)) => {
                Site::Overridable(number)
            }
            Counting::Native => Site::Native(number, editor.pool().class_of(index).ok()?),
            _ => Site::Leaf(number),
        })
    }
}

/// Takes the probe's result from the stack, and returns the local that holds it.
fn restore_at_exits(editor: &mut Editor) -> Local {
    let (calls, saved) = (editor.add_local(Type(HELPER_TYPE.as_bytes())), editor.add_local(Type::INT));
    editor.at(Place::Entry).dup().store(calls).get_field(HELPER, "previous", "I").store(saved);
    store_current(editor, Place::Return, calls, saved);
    store_current(editor, Place::Unwind, calls, saved);
    calls
}

/// Before each call, and each instruction that may have a class initialised.
fn announce_lines(editor: &mut Editor, calls: Local, lines: &[(u16, u16)]) {
    let may_call = |instruction: &&Instruction| {
        matches!(instruction.opcode, GETSTATIC | PUTSTATIC | INVOKEVIRTUAL..=INVOKEDYNAMIC | NEW)
    };
    for instruction in editor.instructions().iter().filter(may_call) {
        if let Some(&(_, line)) = lines[..lines.partition_point(|&(start, _)| start <= instruction.pc)].last() {
            editor.at(Place::Before(instruction.pc)).load(calls).int(line.into()).call_virtual(HELPER, "at", "(I)V");
        }
    }
}
