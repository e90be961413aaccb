//! Frames of generated code that is no method: intrinsics, runtime stubs, dispatch stubs and adapters.

use ascribe_model::{Mode, Symbol, SymbolKind};
use ascribe_native::arch::{Moment, Recipe, Register, Value, Verdict, follows_call, simulate};
use ascribe_native::{Entered, Failure, RawFrame};

use super::{JavaUnwinder, Shape};
use crate::arch;
use crate::code_cache::Blob;

/// The unrolled loops of cryptographic intrinsics are long.
const BUDGET: usize = 6000;

/// JDKs decorate the same stub's name in different ways.
fn plain_name(name: &str) -> &str {
    if name == "vtable chunks" {
        return "vtable stub";
    }
    let name = ["C1 Runtime ", "C2 Runtime ", "Shared Runtime ", "Stub Generator "]
        .iter()
        .fold(name, |name, prefix| name.trim_start_matches(prefix));
    name.trim_end_matches(" Runtime1 stub").trim_end_matches("_blob").trim_end_matches("_stub")
}

impl JavaUnwinder<'_> {
    fn stub_frame(&mut self, blob_name: &str, pc: u64) -> RawFrame {
        let is_shared = blob_name.starts_with("StubRoutines") || blob_name.contains("Stub Generator");
        let routine =
            is_shared.then(|| self.cache.stub_names.name_at(self.memory, self.cache.layout.version, pc)).flatten();
        let symbol = Symbol::new(SymbolKind::Stub, plain_name(routine.as_deref().unwrap_or(blob_name)), "", "");
        RawFrame::Named(self.cache.definitions.define(symbol, 0, Mode::Plain))
    }

    pub(super) fn study_stub(&mut self, blob: &Blob, name: &str, pc: u64, entered: Entered) -> Result<Shape, Failure> {
        let is_interrupted = entered == Entered::Interrupted;
        if entered == Entered::FromManaged && name.contains("continuation") {
            return Ok(Shape::ReturnBarrier);
        }
        // Java code is called from no stub but the call stub and those of upcalls.
        let calls_java = name.to_lowercase().contains("upcall");
        if entered == Entered::FromManaged && !calls_java {
            return Err(Failure::BadFrame.because("a Java method would return to a stub that calls none"));
        }
        // A stub with a fixed frame may have noted any of its pcs in the thread's anchor.
        if !is_interrupted && blob.frame_bytes == 0 && !follows_call(self.memory, pc) {
            return Err(Failure::BadFrame.because("a return address in a stub follows no call"));
        }

        let is_adapter = name.contains("adapters");
        let sender_sp = arch::sender_sp(self.cache.layout.version);
        let in_adapter =
            Recipe { pc: Value::of(arch::RETURN_ADDRESS_IN_ADAPTER), sp: Value::of(sender_sp), ..Recipe::FRAMELESS };
        let lower_case = name.to_lowercase();
        let deoptimizes = lower_case.contains("deopt") || lower_case.contains("uncommon");
        let mut by_saved_frame_pointer = None;
        let simulated = simulate(self.memory, blob.extent.clone(), pc, BUDGET, |moment, machine| match moment {
            // These rebuild the stack, so they return somewhere else.
            _ if deoptimizes => Verdict::Abandon,
            // Some intrinsics need the frame pointer's register, and get its value back only to leave.
            Moment::Leave => {
                if let Value::Loaded(register, offset) = machine.get(Register::BP) {
                    by_saved_frame_pointer = Some(Recipe::saved_frame_pointer(register, offset));
                }
                Verdict::Continue
            }
            Moment::Return => Verdict::Found(machine.frameless()),
            Moment::JumpTo(_) if is_adapter => {
                Verdict::Found(Recipe { sp: machine.get(sender_sp), ..machine.frameless() })
            }
            // The return address is popped, and handed to the handler as the pc that threw.
            Moment::JumpTo(_) if name.contains("unwind_exception") => Verdict::Found(Recipe {
                pc: machine.on_stack(-8),
                sp: machine.get(Register::SP),
                ..machine.frameless()
            }),
            Moment::JumpTo(_) | Moment::JumpAway if blob.frame_bytes == 0 => Verdict::Found(machine.frameless()),
            _ => Verdict::Continue,
        });
        let recipes = [
            simulated,
            (blob.frame_bytes > 0).then(|| Recipe::fixed(blob.frame_bytes)),
            by_saved_frame_pointer,
            is_interrupted.then_some(Recipe::FRAMELESS),
            is_adapter.then_some(in_adapter),
            Some(Recipe::FRAME_POINTER),
        ];
        let mut recipes: Vec<_> = recipes.into_iter().flatten().collect();
        recipes.dedup();
        Ok(Shape::Fixed {
            frames: [self.stub_frame(name, pc)].into(),
            recipes: recipes.into(),
            caller: Entered::FromNative,
            on_failure: deoptimizes.then_some(Failure::Deoptimizing),
        })
    }
}
