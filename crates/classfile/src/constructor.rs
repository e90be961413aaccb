//! Which of a method's instructions an added exception handler may cover.
//!
//! In a constructor the verifier wants one handler for the code before `this` is initialised and another for the code
//! after, and accepts none for the call that initialises it.

use crate::bytes::Reader;
use crate::code::Code;
use crate::frames::{Frame, Value};
use crate::opcode::{INVOKESPECIAL, NEW};
use crate::pool::Pool;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cover {
    Nothing,
    BeforeInitialisation,
    Ordinary,
}

/// The cover of each instruction of a constructor. `None` for code too odd to be sure about.
pub fn covers(code: &Code, frames: &[Frame], pool: &Pool, own_classes: [&str; 2]) -> Option<Vec<Cover>> {
    let created_at = |pc: u16| {
        let index = code.instructions.binary_search_by_key(&pc, |instruction| instruction.pc).ok()?;
        pool.class_name(Reader(code.instructions[index].operands).u16().ok()?).ok()
    };
    let mut frames = frames.iter().peekable();
    // The offsets of the `new`s whose objects wait for their constructors.
    let mut pending: Vec<u16> = Vec::new();
    let mut is_initialised = false;
    let mut covers = Vec::with_capacity(code.instructions.len());
    for instruction in &code.instructions {
        if let Some(frame) = frames.next_if(|frame| frame.pc == instruction.pc) {
            let values = || frame.locals.iter().chain(&frame.stack);
            is_initialised = values().all(|&value| value != Value::UNINITIALIZED_THIS);
            if !is_initialised && frame.locals.first() != Some(&Value::UNINITIALIZED_THIS) {
                return None;
            }
            pending = values()
                .filter_map(|value| if let &Value::Uninitialized(pc) = value { Some(pc) } else { None })
                .collect();
            pending.sort_unstable();
            pending.dedup();
        }
        let mut cover = if is_initialised { Cover::Ordinary } else { Cover::BeforeInitialisation };
        match instruction.opcode {
            _ if is_initialised => {}
            _ if instruction.local() == Some((0, true)) => return None,
            NEW => pending.push(instruction.pc),
            INVOKESPECIAL => {
                let callee = pool.member(instruction.callee()?).ok()?;
                let created = pending.iter().rposition(|&pc| created_at(pc).as_ref() == Some(&callee.class));
                match (callee.name == "<init>", own_classes.contains(&&*callee.class), created) {
                    (false, _, _) => {}
                    (_, true, None) => {
                        cover = Cover::Nothing;
                        is_initialised = true;
                    }
                    (_, false, Some(index)) => _ = pending.remove(index),
                    _ => return None,
                }
            }
            _ => {}
        }
        covers.push(cover);
    }
    Some(covers)
}
