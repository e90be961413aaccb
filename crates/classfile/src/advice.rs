//! Calls of a helper class at a method's entry and exits. They add no member, so a loaded class can take them.

use crate::assembler::Local;
use crate::class::Class;
use crate::descriptor::Type;
use crate::editor::{Editor, Place};
use crate::error::Result;
use crate::method::{Method, access};

/// Which of a helper's public static methods an advised method calls:
///
/// ```java
/// Object enter(int hook, Object self, Object[] arguments)
/// Object exit(Object result, int hook, Object self, Object[] arguments, Object entered)
/// void fail(Throwable thrown, int hook, Object self, Object[] arguments, Object entered)
/// ```
///
/// Primitives are boxed. `self` is null in a static method and in a constructor, `result` is null for `void`, and
/// `entered` is what `enter` returned. What a helper throws reaches the program.
#[derive(Clone, Copy, Debug, Default)]
pub struct Advice<'a> {
    /// In the JVM's form, such as `java/lang/AscribeHooks`.
    pub helper: &'a str,
    /// Tells the helper which advice calls it.
    pub hook: i32,
    pub enter: bool,
    pub exit: bool,
    pub fail: bool,
    /// The method goes on with what `enter` left in the array.
    pub replaces_arguments: bool,
    /// The method returns what `exit` returned.
    pub replaces_result: bool,
}

impl Class<'_> {
    /// Advises the methods with code that `select` picks, and returns their number. Bridges only pass a call on, so
    /// they are never picked.
    pub fn advise(&mut self, select: impl Fn(&Method) -> bool, advice: &Advice) -> Result<usize> {
        let is_picked = |method: &Method| method.has_code() && !method.is(access::BRIDGE) && select(method);
        let picked = Vec::from_iter((0..self.methods().len()).filter(|&index| is_picked(&self.methods()[index])));
        for &index in &picked {
            self.edit(index, |editor| advice.insert(editor))?;
        }
        Ok(picked.len())
    }
}

impl Advice<'_> {
    fn insert(&self, editor: &mut Editor) {
        const CONTEXT: &str = "ILjava/lang/Object;[Ljava/lang/Object;";
        const OBJECT: &str = "Ljava/lang/Object;";

        let method = editor.method();
        let signature = method.signature();
        let mut next_slot = u16::from(!method.is(access::STATIC));
        let parameters = Vec::from_iter((0..).zip(signature.parameters).map(|(position, declared)| {
            next_slot += declared.size();
            (position, declared, Local::new(next_slot - declared.size(), declared))
        }));
        let [this, arguments, entered] =
            [Type::OBJECT, Type(b"[Ljava/lang/Object;"), Type::OBJECT].map(|declared| editor.add_local(declared));

        let mut code = editor.at(Place::Entry);
        if method.is(access::STATIC) || method.is_constructor() {
            code.null().store(this);
        } else {
            code.load(Local::THIS).store(this);
        }
        code.int(parameters.len() as i32).new_object_array().store(arguments);
        for &(position, declared, local) in &parameters {
            code.load(arguments).int(position).load(local).box_value(declared).store_element();
        }
        if self.enter {
            code.int(self.hook).load(this).load(arguments);
            code.call_static(self.helper, "enter", &format!("({CONTEXT}){OBJECT}")).store(entered);
        } else {
            code.null().store(entered);
        }
        for &(position, declared, local) in parameters.iter().filter(|_| self.replaces_arguments) {
            code.load(arguments).int(position).load_element().unbox_value(declared).store(local);
        }

        if self.exit {
            let mut code = editor.at(Place::Return);
            if !self.replaces_result {
                code.dup_value(signature.result);
            }
            code.box_value(signature.result).int(self.hook).load(this).load(arguments).load(entered);
            code.call_static(self.helper, "exit", &format!("({OBJECT}{CONTEXT}{OBJECT}){OBJECT}"));
            code.unbox_value(if self.replaces_result { signature.result } else { Type(b"V") });
        }
        if self.fail {
            let mut code = editor.at(Place::Unwind);
            code.dup().int(self.hook).load(this).load(arguments).load(entered);
            code.call_static(self.helper, "fail", &format!("(Ljava/lang/Throwable;{CONTEXT}{OBJECT})V"));
        }
    }
}
