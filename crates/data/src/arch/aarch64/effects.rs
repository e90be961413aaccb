//! An instruction's address and results, in terms of the registers before it.

use ascribe_native::arch::Register;
use ascribe_native::arch::instruction::{Access, Flow, Instruction, bytes_of, general, immediate};
use yaxpeax_arm::armv8::a64::{Opcode, Operand, ShiftStyle, SizeCode};

use crate::arch::expression::{Expression, Operation};

/// What each register holds.
pub(super) type Values<'a> = &'a dyn Fn(Register) -> Expression;

fn constant(value: impl Into<u64>) -> Expression {
    Expression::Constant(value.into())
}

fn value_of(operand: Operand, values: Values) -> Expression {
    if let Some(value) = immediate(operand) {
        return constant(value as u64);
    }
    let Operand::RegShift(style, shift, size, number) = operand else {
        return general(operand).map_or(Expression::Unknown, |register| values(register).low(bytes_of(operand), false));
    };
    let width = if size == SizeCode::W { 4 } else { 8 };
    let (bytes, is_signed, operation) = match style {
        ShiftStyle::LSL | ShiftStyle::UXTX | ShiftStyle::SXTX => (width, false, Operation::ShiftLeft),
        ShiftStyle::LSR => (width, false, Operation::ShiftRight),
        ShiftStyle::ASR => (width, true, Operation::ShiftRightSigned),
        ShiftStyle::UXTB | ShiftStyle::SXTB => (1, style == ShiftStyle::SXTB, Operation::ShiftLeft),
        ShiftStyle::UXTH | ShiftStyle::SXTH => (2, style == ShiftStyle::SXTH, Operation::ShiftLeft),
        ShiftStyle::UXTW | ShiftStyle::SXTW => (4, style == ShiftStyle::SXTW, Operation::ShiftLeft),
        ShiftStyle::ROR => return Expression::Unknown,
    };
    let value = values(Register(number as u8)).low(bytes, is_signed);
    if shift == 0 { value } else { value.with(operation, constant(shift)) }
}

/// The base, the scaled index and the displacement.
pub(super) fn address_terms(access: &Access, values: Values) -> [Expression; 3] {
    let index = access.index.map_or(Expression::ZERO, |index| value_of(index, values));
    [values(access.base), index, constant(access.offset as u64)]
}

pub(super) fn sum(terms: impl IntoIterator<Item = Expression>) -> Expression {
    terms.into_iter().fold(Expression::ZERO, |sum, term| sum.with(Operation::Add, term))
}

pub(super) fn writes(instruction: &Instruction, register: Register) -> bool {
    match instruction.flow() {
        Flow::Call(_) => !register.survives_calls() && register != Register::SP,
        _ => {
            instruction.destinations().contains(&Some(register))
                || instruction.access().is_some_and(|it| it.base == register && it.write_back.is_some())
        }
    }
}

/// What the instruction adds to `register`, if that is all that it does to it.
pub(super) fn increment(instruction: &Instruction, register: Register, values: Values) -> Option<Expression> {
    let [_, left, right, _] = instruction.operands;
    if let Some(access) = instruction.access() {
        let step = access.write_back.filter(|_| !instruction.destinations().contains(&Some(register)))?;
        return Some(value_of(step, values));
    }
    let step = (general(left) == Some(register)).then(|| value_of(right, values))?;
    match instruction.opcode {
        Opcode::ADD | Opcode::ADDS => Some(step),
        Opcode::SUB | Opcode::SUBS => Some(Expression::ZERO.with(Operation::Subtract, step)),
        _ => None,
    }
}

fn loaded(instruction: &Instruction, access: &Access, register: Register, values: Values) -> Option<Expression> {
    let position = instruction.destinations().iter().position(|it| *it == Some(register))?;
    let (bytes, is_signed) = match instruction.opcode {
        Opcode::LDR | Opcode::LDUR | Opcode::LDP | Opcode::LDAR => (bytes_of(instruction.operands[0]), false),
        Opcode::LDRSW | Opcode::LDURSW | Opcode::LDPSW => (4, true),
        Opcode::LDRH | Opcode::LDURH => (2, false),
        Opcode::LDRB | Opcode::LDURB => (1, false),
        _ => return None,
    };
    let address = sum(address_terms(access, values)).with(Operation::Add, constant((position * bytes) as u64));
    Some(Expression::Load { address: address.into(), bytes }.low(bytes, is_signed))
}

/// `ubfm` and `sbfm`, which shifts and extensions are forms of. They take a value's bits up to `last`.
fn bit_field(value: Expression, rotation: u64, last: u64, bits: u64, is_signed: bool) -> Expression {
    let down = if is_signed { Operation::ShiftRightSigned } else { Operation::ShiftRight };
    let field = match last {
        7 | 15 | 31 | 63 => value.low((last as usize + 1) / 8, is_signed),
        _ => value.with(Operation::ShiftLeft, constant(63 - last)).with(down, constant(63 - last)),
    };
    match rotation {
        0 => field,
        _ if rotation <= last => field.with(down, constant(rotation)),
        _ => field.with(Operation::ShiftLeft, constant(bits - rotation)),
    }
}

/// What the instruction leaves in a `register` that it writes.
pub(super) fn result(instruction: &Instruction, register: Register, values: Values) -> Option<Expression> {
    if let Some(access) = instruction.access() {
        let moved = || Some(values(register).with(Operation::Add, increment(instruction, register, values)?));
        return loaded(instruction, &access, register, values).or_else(moved);
    }
    let operand = |index: usize| value_of(instruction.operands[index], values);
    let number = |index: usize| immediate(instruction.operands[index]).map(|value| value as u64 % 64);
    let product = |is_signed| operand(1).low(4, is_signed).with(Operation::Multiply, operand(2).low(4, is_signed));
    let bytes = bytes_of(instruction.operands[0]);
    let value = match (instruction.opcode, instruction.operands[1]) {
        (Opcode::ADD | Opcode::ADDS, _) => operand(1).with(Operation::Add, operand(2)),
        (Opcode::SUB | Opcode::SUBS, _) => operand(1).with(Operation::Subtract, operand(2)),
        (Opcode::AND | Opcode::ANDS, _) => operand(1).with(Operation::And, operand(2)),
        (Opcode::ORR, _) if operand(1) == Expression::ZERO => operand(2),
        (Opcode::ORR, _) => operand(1).with(Operation::Or, operand(2)),
        (Opcode::EOR, _) => operand(1).with(Operation::Xor, operand(2)),
        (Opcode::MOVZ, _) => operand(1),
        (Opcode::MADD, _) => operand(3).with(Operation::Add, operand(1).with(Operation::Multiply, operand(2))),
        (Opcode::SMADDL | Opcode::UMADDL, _) => {
            operand(3).with(Operation::Add, product(instruction.opcode == Opcode::SMADDL))
        }
        (Opcode::UBFM | Opcode::SBFM, _) => {
            bit_field(operand(1), number(2)?, number(3)?, 8 * bytes as u64, instruction.opcode == Opcode::SBFM)
        }
        (Opcode::ADR, Operand::PCOffset(offset)) => constant(instruction.address.wrapping_add_signed(offset)),
        (Opcode::ADRP, Operand::PCOffset(offset)) => {
            constant((instruction.address & !0xfff).wrapping_add_signed(offset))
        }
        _ => return None,
    };
    Some(value.low(bytes, false))
}
