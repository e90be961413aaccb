//! Replays a sample from every instruction of a known call chain, captured by single-stepping. So each stop in each
//! prologue, epilogue, adapter and stub is tested on every run, and not only when a timer happens to land there.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::sync::Arc;

use ascribe_jvm::{Jvm, VmStructs};
use ascribe_linux::memory::ProcessMemory;
use ascribe_linux::proc;
use ascribe_native::x86_64::Registers;
use ascribe_native::{
    AddressSpace, Bytes, Cursor, Entered, Failure, Memory, Module, ModuleId, ModuleSource, NativeUnwinder, Origin,
    RawFrame, Region, Stack, SymbolTable, Symbolizer, Walk,
};

use crate::programs::{JDKS, build, java};
use crate::run::{Running, command, turn};

struct Live(ProcessMemory);

impl Memory for Live {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.0.read(address, buffer).unwrap_or(0)
    }
}

#[derive(Default)]
struct Files(Vec<(Arc<Module>, std::cell::OnceCell<Symbolizer>)>);

impl ModuleSource for Files {
    fn load(&mut self, region: &Region) -> Option<Arc<Module>> {
        let (origin, bytes) =
            (Origin { path: region.path.clone().into(), ..Origin::default() }, File::open(&region.path).ok()?);
        let module = Arc::new(Module::parse(ModuleId(self.0.len() as u32), origin, Bytes::of_file(&bytes).ok()?)?);
        self.0.push((module.clone(), Default::default()));
        Some(module)
    }
}

/// A program that has been stepped, and now waits.
struct Replay {
    _running: Running,
    samples: Vec<([u64; 17], Vec<u8>)>,
    memory: Live,
    space: AddressSpace,
    files: Files,
    jvm: Option<Jvm>,
    java_names: HashMap<ascribe_model::Id, String>,
}

impl Replay {
    fn capture(program: &[String]) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        let running = Running::ready(command(program).env("SAMPLES", file.path()));
        let (bytes, mut samples) = (fs::read(&file).unwrap(), Vec::new());
        let mut rest = &bytes[..];
        while let Some(header) = rest.split_off(..18 * 8) {
            let word = |index: usize| u64::from_le_bytes(header.as_chunks().0[index]);
            samples.push((std::array::from_fn(word), rest.split_off(..word(17) as usize).unwrap().to_vec()));
        }

        let (memory, mut space, mut files) =
            (Live(ProcessMemory::new(running.pid())), AddressSpace::default(), Files::default());
        let mut jvm = None;
        for mapping in proc::mappings(running.pid()).unwrap().into_iter().filter(|mapping| mapping.executable) {
            let proc::Mapping { start, end, file_offset, inode, path, .. } = mapping;
            let is_jvm = path.ends_with("/libjvm.so");
            space.map(Region { start, end, file_offset, inode, path });
            if is_jvm {
                let (library, bias) = space.module_at(start, &mut files).unwrap();
                let symbols = SymbolTable::exported(library).unwrap();
                let structs = VmStructs::read(&memory, &|name| Some(symbols.address_of(name)? + bias)).unwrap();
                jvm = Some(Jvm::open(structs, &memory).unwrap());
            }
        }
        Self { _running: running, samples, memory, space, files, jvm, java_names: HashMap::new() }
    }

    /// The frames' names, root first.
    fn walk(&mut self, registers: [u64; 17], stack: &[u8]) -> (Vec<String>, Result<(), Failure>) {
        let (registers, mut walk) = (Registers::from(registers), Walk::default());
        let (start, stack) =
            (Cursor { registers, entered: Entered::Interrupted }, Stack { start: registers.sp(), bytes: stack });
        let mut native = NativeUnwinder { space: &mut self.space, modules: &mut self.files, memory: &self.memory };
        let result = match &mut self.jvm {
            Some(jvm) => walk.run(start, &stack, &mut [&mut jvm.unwinder(&self.memory, 1, &[]), &mut native]),
            None => walk.run(start, &stack, &mut [&mut native]),
        };
        if let Some(definitions) = self.jvm.as_mut().map(|jvm| std::mem::take(&mut jvm.definitions)) {
            self.java_names.extend(definitions.symbols.into_iter().map(|symbol| (symbol.id, symbol.name)));
            for frame in definitions.frames {
                self.java_names.insert(frame.id, self.java_names[&frame.symbol].clone());
            }
        }
        let name = |frame: &RawFrame| match *frame {
            RawFrame::Named(id) => self.java_names[&id].clone(),
            RawFrame::Native { module, address } => {
                let (module, symbolizer) = &self.files.0[module.0 as usize];
                symbolizer.get_or_init(|| Symbolizer::new(module.clone())).locations(address).swap_remove(0).function
            }
            _ => "[unknown]".into(),
        };
        (walk.frames.iter().rev().map(name).collect(), result)
    }

    /// Each stack must be whole, and hold a start of `chain` with nothing skipped. Returns what was wrong.
    fn check(&mut self, chain: &[&str], least_depth: usize) -> Vec<String> {
        let (mut wrong, mut depths) = (Vec::new(), HashSet::new());
        for (step, (registers, stack)) in self.samples.clone().into_iter().enumerate() {
            let (names, result) = self.walk(registers, &stack);
            let own: Vec<_> =
                names.iter().filter_map(|name| name.rsplit('.').next()).filter(|name| chain.contains(name)).collect();
            if result.is_err() || !chain.starts_with(&own) || own.len() < least_depth {
                let code = self.memory.up_to(registers[16], 12);
                wrong.push(format!("step {step} at {:x} {code:02x?}: {result:?} {}", registers[16], names.join(";")));
            }
            depths.insert(own.len());
        }
        assert!(self.samples.len() > 100 && depths.contains(&chain.len()), "the chain was not stepped: {depths:?}");
        wrong
    }
}

fn stepped_jvm(version: u32, flags: &str) -> Replay {
    let stepper = build("libstepper.so", "cc -O2 -shared -fPIC -mno-red-zone -Wall -Wextra -Werror programs/stepper.c");
    let access = if version >= 21 { "--enable-native-access=ALL-UNNAMED" } else { "" };
    Replay::capture(&java(version, &format!("-Xbatch {access} -XX:CompileCommand=quiet {flags} Stepped {stepper}")))
}

fn check_java(flags: &str) {
    let _turn = turn();
    let wrong = JDKS.map(|version| {
        let wrong = stepped_jvm(version, flags).check(&["main", "drive", "outer", "middle", "inner"], 2);
        wrong.iter().take(12).map(|line| format!("JDK {version}: {line}\n")).collect::<String>()
    });
    assert!(wrong.concat().is_empty(), "{}", wrong.concat());
}

const NO_INLINING: &str = "-XX:CompileCommand=dontinline,Stepped*::*";

#[test]
fn every_instruction_of_the_interpreter() {
    check_java("-Xint");
}

#[test]
fn every_instruction_of_c1_code() {
    check_java(&format!("-XX:TieredStopAtLevel=1 {NO_INLINING}"));
}

#[test]
fn every_instruction_of_c2_code() {
    check_java(&format!("-XX:-TieredCompilation {NO_INLINING}"));
}

#[test]
fn every_instruction_between_compiled_and_interpreted_code() {
    check_java(&format!("-XX:TieredStopAtLevel=1 {NO_INLINING} -XX:CompileCommand=exclude,Stepped*::middle"));
    check_java(&format!("-XX:TieredStopAtLevel=3 {NO_INLINING} -XX:CompileCommand=exclude,Stepped::inner"));
}

#[test]
fn every_instruction_of_native_code() {
    for (name, flags) in [("stepped-o0", "-O0"), ("stepped-o2", "-O2"), ("stepped-static", "-O2 -static")] {
        let program = build(name, &format!("cc {flags} -mno-red-zone programs/stepped.c programs/stepper.c -pthread"));
        let wrong = Replay::capture(&[program]).check(&["_start", "main", "outer", "middle", "bare", "inner"], 2);
        assert!(wrong.is_empty(), "{flags}: {}", wrong.join("\n"));
    }
}

#[test]
fn damaged_samples_fail_or_end_but_never_panic() {
    let _turn = turn();
    let mut replay = stepped_jvm(25, "-XX:TieredStopAtLevel=1 -XX:CompileCommand=exclude,Stepped*::middle");
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut random = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize
    };
    let mut failures = 0;
    for _ in 0..20_000 {
        let (mut registers, mut stack) = replay.samples[random() % replay.samples.len()].clone();
        for _ in 0..6 {
            let words = stack.as_chunks_mut::<8>().0;
            let values = [
                0,
                u64::MAX - random() as u64 % 64,
                u64::from_le_bytes(words[random() % 100]),
                registers[16] + random() as u64 % 999,
            ];
            match (random() % 5, values[random() % 4]) {
                (0, value) => registers[random() % 16] = value,
                (_, value) => words[random() % 100] = value.to_le_bytes(),
            }
        }
        failures += usize::from(replay.walk(registers, &stack).1.is_err());
    }
    assert!((2000..20_000).contains(&failures), "{failures}");
}
