//! Writes an edited method, with every offset moved to where its instruction now lies.

use crate::bytes::{Reader, Write};
use crate::code::{Handler, Instruction, padding};
use crate::constructor::{self, Cover};
use crate::editor::{Editor, Place};
use crate::error::{Error, Result, fit, require};
use crate::frames::{self, Frame, Value};
use crate::method::access;
use crate::opcode::*;

/// Earlier class files are verified without stack maps.
const FIRST_VERSION_WITH_FRAMES: u16 = 50;

/// The new code, and the new offsets by the old ones.
struct Layout {
    bytes: Vec<u8>,
    /// Where the code before an instruction starts, and where the instruction itself does.
    moved: Vec<Option<(u16, u16)>>,
}

impl Layout {
    fn new(editor: &Editor) -> Result<Layout> {
        let code = editor.code;
        let covering_itself = |target| {
            code.handlers.iter().filter(move |row| row.target == target && (row.start..row.end).contains(&target))
        };
        let resumption = |row: &Handler| covering_itself(row.target).map(|row| row.end).max().unwrap_or(row.target);
        let mut catches: Vec<u16> = code.handlers.iter().map(resumption).collect();
        catches.sort_unstable();

        let mut layout = Layout { bytes: editor.inserted(Place::Entry).to_vec(), moved: vec![None; code.size + 1] };
        for instruction in &code.instructions {
            let bytes = &mut layout.bytes;
            let start = fit(bytes.len())?;
            if catches.binary_search(&instruction.pc).is_ok() {
                bytes.extend(editor.inserted(Place::Catch));
            }
            bytes.extend(editor.inserted(Place::Before(instruction.pc)));
            if instruction.is_return() {
                bytes.extend(editor.inserted(Place::Return));
            }
            let pc = bytes.len();
            layout.moved[instruction.pc as usize] = Some((start, fit(pc)?));
            bytes.push(instruction.opcode);
            if matches!(instruction.opcode, TABLESWITCH | LOOKUPSWITCH) {
                bytes.resize(pc + 1 + padding(pc), 0);
            }
            bytes.extend(instruction.operands);
            bytes.extend(editor.inserted(Place::After(instruction.pc)));
        }
        let end = fit(layout.bytes.len())?;
        layout.moved[code.size] = Some((end, end));
        for instruction in &code.instructions {
            layout.aim(instruction)?;
        }
        Ok(layout)
    }

    fn find(&self, pc: impl TryInto<usize>) -> Result<(u16, u16)> {
        pc.try_into().ok().and_then(|pc| *self.moved.get(pc)?).ok_or(Error::Malformed)
    }

    fn start(&self, pc: impl TryInto<usize>) -> Result<u16> {
        Ok(self.find(pc)?.0)
    }

    /// Like `start`, for debugging tables, in which the entry's code belongs to the first instruction.
    fn debug_start(&self, pc: u16) -> Result<u16> {
        if pc == 0 { Ok(0) } else { self.start(pc) }
    }

    /// Corrects an instruction's jumps.
    fn aim(&mut self, instruction: &Instruction) -> Result<()> {
        let pc = self.find(instruction.pc)?.1 as usize;
        let (first, stride) = match instruction.opcode {
            IFEQ..=JSR | IFNULL | IFNONNULL => {
                let distance = self.distance(instruction, (Reader(instruction.operands).u16()? as i16).into())?;
                self.bytes[pc + 1..][..2].copy_from_slice(&fit::<i16, _>(distance)?.to_be_bytes());
                return Ok(());
            }
            GOTO_W | JSR_W => (pc + 1, 4),
            TABLESWITCH => (pc + 1 + padding(pc), 4),
            LOOKUPSWITCH => (pc + 1 + padding(pc), 8),
            _ => return Ok(()),
        };
        // Both kinds of switch have their default first, and their next jump at byte 12.
        for offset in [0].into_iter().chain((12..instruction.operands.len()).step_by(stride)) {
            let distance = self.distance(instruction, Reader(&instruction.operands[offset..]).i32()?)?;
            self.bytes[first + offset..][..4].copy_from_slice(&distance.to_be_bytes());
        }
        Ok(())
    }

    fn distance(&self, jump: &Instruction, old: i32) -> Result<i32> {
        let target = i64::from(jump.pc) + i64::from(old);
        require(target + 1 < self.moved.len() as i64)?;
        Ok(i32::from(self.start(target)?) - i32::from(self.find(jump.pc)?.1))
    }

    fn move_frame(&self, frame: &mut Frame) -> Result<()> {
        frame.pc = self.start(frame.pc)?;
        for value in frame.locals.iter_mut().chain(&mut frame.stack) {
            if let Value::Uninitialized(pc) = value {
                *pc = self.find(*pc)?.1;
            }
        }
        Ok(())
    }

    fn move_lines(&self, table: &[u8]) -> Result<Vec<u8>> {
        rows(&Reader(table).list(|row| {
            // The JVM lets a line start inside an instruction, and some compilers make use of that.
            let pc = row.u16()?;
            let start = (pc..=pc.saturating_add(4)).find_map(|pc| self.debug_start(pc).ok());
            Ok([start.ok_or(Error::Malformed)?, row.u16()?])
        })?)
    }

    fn move_variables(&self, table: &[u8]) -> Result<Vec<u8>> {
        rows(&Reader(table).list(|row| {
            let (pc, length) = (row.u16()?, row.u16()?);
            let (start, end) = (self.debug_start(pc)?, self.start(usize::from(pc) + usize::from(length))?);
            Ok([start, end - start, row.u16()?, row.u16()?, row.u16()?])
        })?)
    }
}

fn rows<const N: usize>(rows: &[[u16; N]]) -> Result<Vec<u8>> {
    let mut output = Vec::new();
    output.count(rows.len())?;
    output.u16s(rows.as_flattened());
    Ok(output)
}

fn original_frames(editor: &mut Editor) -> Result<Vec<Frame>> {
    let header = editor.header;
    let mut attributes = editor.code.attributes.iter();
    let table = attributes.find(|attribute| editor.pool.utf8(attribute.0) == Ok(b"StackMapTable"));
    let Some((_, table)) = table.filter(|_| header.major >= FIRST_VERSION_WITH_FRAMES) else { return Ok(Vec::new()) };
    let is_uninitialised = editor.method.is_constructor() && header.superclass.is_some();
    let this = if is_uninitialised { Value::UNINITIALIZED_THIS } else { Value::Object(header.this) };
    let mut locals = Vec::from_iter((!editor.method.is(access::STATIC)).then_some(this));
    locals.extend(editor.method.signature().parameters.iter().map(|&parameter| Value::of(parameter, editor.pool)));
    frames::parse(table, locals)
}

/// Appends the handlers for [`Place::Unwind`] to the code, the exception table and the frames.
fn add_unwinding(
    editor: &mut Editor,
    covers: &[Cover],
    layout: &mut Layout,
    handlers: &mut Vec<[u16; 4]>,
    frames: &mut Vec<Frame>,
) -> Result<()> {
    let code = editor.code;
    for (cover, locals) in [(Cover::BeforeInitialisation, vec![Value::UNINITIALIZED_THIS]), (Cover::Ordinary, vec![])] {
        // Returns are left out, so that no call runs the code of both exits.
        let is_covered = |index: usize| covers.get(index) == Some(&cover) && !code.instructions[index].is_return();
        let offset = |index: usize| layout.start(code.instructions.get(index).map_or(code.size, |next| next.pc.into()));
        let (target, rows_before) = (fit(layout.bytes.len())?, handlers.len());
        let mut start = 0;
        for end in (0..=code.instructions.len()).filter(|&index| !is_covered(index)) {
            if start < end {
                handlers.push([offset(start)?, offset(end)?, target, 0]);
            }
            start = end + 1;
        }
        if handlers.len() > rows_before {
            layout.bytes.extend(editor.inserted(Place::Unwind));
            layout.bytes.push(ATHROW);
            let stack = vec![Value::Object(editor.pool.add_class(b"java/lang/Throwable"))];
            frames.push(Frame { pc: target, locals, stack });
        }
    }
    Ok(())
}

/// The content of the new `Code` attribute.
pub fn write(editor: &mut Editor) -> Result<Vec<u8>> {
    let (code, header) = (editor.code, editor.header);
    let mut layout = Layout::new(editor)?;
    let mut frames = original_frames(editor)?;
    let covers = match &header.superclass {
        _ if editor.inserted(Place::Unwind).is_empty() => None,
        Some(superclass) if editor.method.is_constructor() => {
            constructor::covers(code, &frames, editor.pool, [&header.name, superclass])
        }
        _ => Some(vec![Cover::Ordinary; code.instructions.len()]),
    };
    for frame in &mut frames {
        layout.move_frame(frame)?;
    }
    let move_row =
        |row: &Handler| Ok([layout.start(row.start)?, layout.start(row.end)?, layout.start(row.target)?, row.class]);
    let mut handlers = code.handlers.iter().map(move_row).collect::<Result<Vec<_>>>()?;
    if let Some(covers) = covers {
        add_unwinding(editor, &covers, &mut layout, &mut handlers, &mut frames)?;
    }
    fit::<u16, _>(layout.bytes.len())?;
    if frames.len() * code.max_locals as usize > frames::MOST_VALUES {
        return Err(Error::TooLarge);
    }
    for frame in &mut frames {
        let unused = usize::from(code.max_locals).checked_sub(frames::slots(&frame.locals)).ok_or(Error::Malformed)?;
        frame.locals.extend(std::iter::repeat_n(Value::TOP, unused).chain(editor.locals.iter().copied()));
    }

    let mut attributes = Vec::new();
    for &(name, content) in &code.attributes {
        match editor.pool.utf8(name)? {
            b"LineNumberTable" => attributes.push((name, layout.move_lines(content)?)),
            b"LocalVariableTable" | b"LocalVariableTypeTable" => {
                attributes.push((name, layout.move_variables(content)?))
            }
            // Others, such as annotations of types in the code, hold stale offsets, and no program can read them.
            _ => {}
        }
    }
    if !frames.is_empty() && header.major >= FIRST_VERSION_WITH_FRAMES {
        attributes.push((editor.pool.add_utf8(b"StackMapTable"), frames::write(&frames)?));
    }

    let peak = editor.snippets.values().map(|snippet| snippet.peak).max().unwrap_or(0);
    let max_locals = usize::from(code.max_locals) + frames::slots(&editor.locals);
    let mut output = Vec::with_capacity(2 * layout.bytes.len());
    output.u16s(&[fit(i32::from(code.max_stack.max(1)) + peak)?, fit(max_locals)?]);
    output.block(&layout.bytes)?;
    output.extend(rows(&handlers)?);
    output.attributes(&attributes)?;
    Ok(output)
}
