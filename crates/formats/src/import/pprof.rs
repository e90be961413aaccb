//! pprof's `profile.proto`. The numbers in this file are those of its fields.

use std::borrow::Cow;

use ascribe_model::{Event, Id, Mode, SymbolKind, Unit, metric};
use ascribe_native::{AddressSpace, Region};
use ascribe_query::Axis;
use rustc_hash::FxHashMap;

use super::binaries::{Binaries, file_name, readable};
use super::protobuf::{Value, fields, numbers};
use super::sink::{Thread, symbol_named, unit_named};
use super::{Fault, Format, Head, Input, Sink};

const THREAD_NAMES: [&str; 4] = ["thread", "thread name", "thread_name", "thread.name"];
const THREAD_IDS: [&str; 4] = ["tid", "thread id", "thread_id", "thread.id"];

pub(super) struct Pprof;

impl Format for Pprof {
    fn name(&self) -> &'static str {
        "pprof"
    }

    /// It has no magic number, so the whole head must be its fields, and a sample type must be two numbers.
    fn recognises(&self, head: &Head) -> bool {
        let is_type = |message| fields(message).all(|field| matches!(field, Ok((1..=3, Value::Number(_)))));
        let mut whole = 0;
        let is_valid =
            fields(&head.bytes).inspect(|field| whole += usize::from(field.is_ok())).all(|field| match field {
                Ok((1 | 11, Value::Bytes(message))) => is_type(message),
                Ok((2..=6 | 13, Value::Bytes(_)) | (7..=10 | 12..=15, Value::Number(_))) | Err(Fault::Cut) => true,
                _ => false,
            });
        is_valid && whole >= 2 && head.bytes.iter().any(|&byte| byte < b'\t')
    }

    fn read(&self, input: Input, sink: &mut Sink) -> Result<(), Fault> {
        let bytes = input.bytes()?;
        let (tables, ending) = Tables::gather(&bytes);
        if let Err(fault @ Fault::Damaged(_)) = ending {
            return Err(fault);
        }
        match Reader::new(&tables, sink).and_then(|reader| reader.read(&bytes, sink)) {
            Err(Fault::Cut) if ending.is_ok() => Err(Fault::damaged("it is cut short, or a part of it is missing")),
            outcome => outcome.and(ending),
        }
    }
}

/// All but the samples, undecoded.
#[derive(Default)]
struct Tables<'a> {
    /// By field.
    messages: [Vec<&'a [u8]>; 12],
    numbers: [u64; 15],
}

impl<'a> Tables<'a> {
    fn gather(profile: &'a [u8]) -> (Self, Result<(), Fault>) {
        let mut tables = Self::default();
        for field in fields(profile) {
            match field {
                Ok((index @ (1 | 3..=11), Value::Bytes(message))) => tables.messages[index as usize].push(message),
                Ok((index @ ..15, Value::Number(number))) => tables.numbers[index as usize] = number,
                Ok(_) => {}
                Err(fault) => return (tables, Err(fault)),
            }
        }
        (tables, Ok(()))
    }

    fn string(&self, index: u64) -> Option<Cow<'a, str>> {
        self.messages[6].get(index as usize).map(|bytes| String::from_utf8_lossy(bytes))
    }

    fn text(&self, index: u64) -> Cow<'a, str> {
        self.string(index).unwrap_or_default()
    }

    fn value_type(&self, message: &[u8]) -> Result<(Cow<'a, str>, Cow<'a, str>), Fault> {
        let [_, name, unit] = numbers(message)?;
        self.string(name).zip(self.string(unit)).ok_or(Fault::Cut)
    }
}

/// Where an event's number of samples comes from.
#[derive(Clone, Copy)]
enum Samples {
    Column(usize),
    Period(i64),
    None,
}

struct Column {
    index: usize,
    metric: Id,
    scale: i64,
    samples: Samples,
}

fn columns(tables: &Tables, sink: &mut Sink) -> Result<Vec<Column>, Fault> {
    let types: Vec<_> = tables.messages[1].iter().map(|it| tables.value_type(it)).collect::<Result<_, _>>()?;
    let period_unit = tables.messages[11].first().and_then(|message| tables.value_type(message).ok()).map(|it| it.1);
    let position = |wanted: &[&str]| types.iter().position(|(name, _)| wanted.contains(&&**name));
    let (clock, count) = (position(&[metric::CPU, metric::WALL]), position(&[metric::SAMPLES]));
    let default = position(&[&tables.text(tables.numbers[14])]).or(clock).or(types.len().checked_sub(1));
    let mut columns = Vec::new();
    for (index, (name, unit_name)) in
        types.iter().enumerate().filter(|&(index, _)| clock.is_none() || Some(index) != count)
    {
        let (unit, scale) = unit_named(unit_name).unwrap_or((Unit::Count, 1));
        let name = match (&**name, unit) {
            ("alloc_space" | "alloc_size", Unit::Bytes) => metric::ALLOC,
            ("inuse_space", Unit::Bytes) => metric::LIVE,
            ("", _) => "value",
            (name, _) => name,
        };
        let period = Some(tables.numbers[12] as i64).filter(|&it| it > 0 && period_unit.as_ref() == Some(unit_name));
        let samples = match (count.or(position(&["contentions"])), period) {
            (Some(count), _) => Samples::Column(count),
            (None, Some(period)) => Samples::Period(period),
            (None, None) => Samples::None,
        };
        if Some(index) == default {
            sink.info.sources.push(name.into());
            sink.info.interval = period.filter(|_| unit == Unit::Nanoseconds).unwrap_or(0).saturating_mul(scale);
        }
        columns.push(Column { index, metric: sink.metric(name, unit), scale, samples });
    }
    Ok(columns)
}

/// The frames of each location, outermost first.
fn locations(tables: &Tables, sink: &mut Sink) -> Result<FxHashMap<u64, Vec<Id>>, Fault> {
    let (mut binaries, mut space, mut modules) = (Binaries::default(), AddressSpace::default(), FxHashMap::default());
    for mapping in &tables.messages[3] {
        let [_, id, start, end, file_offset, path, build_id] = numbers(mapping)?;
        let path = tables.text(path).into_owned();
        binaries.expect(&path, tables.text(build_id).into_owned());
        modules.insert(id, file_name(&path).to_owned());
        if start < end {
            space.map(Region { start, end, file_offset, path, ..Region::default() });
        }
    }
    let function = |message| {
        numbers(message).map(|[_, id, name, mangled, file]| (id, (if name == 0 { mangled } else { name }, file)))
    };
    let functions: FxHashMap<_, _> = tables.messages[5].iter().map(|it| function(it)).collect::<Result<_, _>>()?;
    let mut locations = FxHashMap::default();
    for location in &tables.messages[4] {
        let ([_, id, mapping, address], mut frames) = (numbers(location)?, Vec::new());
        let module = modules.get(&mapping).map_or("", String::as_str);
        let kind = if module.starts_with("[kernel") { SymbolKind::Kernel } else { SymbolKind::Other };
        let lines: Vec<_> = fields(location).collect::<Result<_, _>>()?;
        for field in lines.into_iter().rev() {
            let (4, Value::Bytes(line)) = field else { continue };
            let [_, function, line] = numbers(line)?;
            let (name, file) = functions.get(&function).copied().unwrap_or_default();
            let symbol = symbol_named(kind, &readable(&tables.text(name)), module, &tables.text(file));
            let mode = if frames.is_empty() { Mode::Plain } else { Mode::Inlined };
            frames.push(sink.frame(symbol, line.try_into().unwrap_or(0), mode));
        }
        if frames.is_empty() && !binaries.name(&space, address, sink, &mut frames) {
            frames.push(sink.named(&format!("{address:#x}")));
        }
        locations.insert(id, frames);
    }
    binaries.finish(sink);
    Ok(locations)
}

struct Reader<'a> {
    tables: &'a Tables<'a>,
    columns: Vec<Column>,
    locations: FxHashMap<u64, Vec<Id>>,
    /// The track and the attributes, by the keys, texts and numbers of a sample's labels.
    contexts: FxHashMap<Vec<[u64; 4]>, (Id, Option<Id>)>,
}

impl<'a> Reader<'a> {
    fn new(tables: &'a Tables<'a>, sink: &mut Sink) -> Result<Self, Fault> {
        sink.info.started = (tables.numbers[9] as i64).max(0);
        let (columns, locations) = (columns(tables, sink)?, locations(tables, sink)?);
        Ok(Self { tables, columns, locations, contexts: FxHashMap::default() })
    }

    fn read(mut self, profile: &[u8], sink: &mut Sink) -> Result<(), Fault> {
        let (mut stack, mut values, mut labels, unknown) = (Vec::new(), Vec::new(), Vec::new(), [sink.named("")]);
        let mut undefined = 0;
        for field in fields(profile).map_while(Result::ok) {
            let (2, Value::Bytes(sample)) = field else { continue };
            stack.clear();
            values.clear();
            labels.clear();
            for field in fields(sample) {
                match field? {
                    (1, locations) => locations.unpack(&mut stack)?,
                    (2, value) => value.unpack(&mut values)?,
                    (3, Value::Bytes(label)) => labels.push(numbers(label)?),
                    _ => {}
                }
            }
            if values.len() != self.tables.messages[1].len() {
                return Err(Fault::damaged("a sample has not one value of each type"));
            }
            let frames = stack.iter().rev().flat_map(|id| {
                self.locations.get(id).map(Vec::as_slice).unwrap_or_else(|| {
                    undefined += 1;
                    &unknown
                })
            });
            let code = sink.path(frames.copied())?;
            let (track, attributes) = self.context(&labels, sink);
            for &Column { index, metric, scale, samples } in &self.columns {
                let value = values[index] as i64;
                let samples = match samples {
                    Samples::Column(count) => values[count] as i64,
                    Samples::Period(period) => (value / period).max(value.signum()),
                    Samples::None => 0,
                };
                let value = value.saturating_mul(scale);
                if (value, samples) != (0, 0) {
                    sink.event(Event { track, metric, value, samples, code, attributes, ..Event::default() })?;
                }
            }
        }
        if undefined > 0 {
            sink.warn("unknown-location", "A sample names a location that the file does not define.", undefined);
        }
        Ok(())
    }

    fn context(&mut self, labels: &[[u64; 4]], sink: &mut Sink) -> (Id, Option<Id>) {
        if let Some(&known) = self.contexts.get(labels) {
            return known;
        }
        let (mut name, mut tid, mut pairs) = (Cow::Borrowed(""), 0, Vec::new());
        for &[_, key, text, number] in labels {
            let key = self.tables.text(key);
            let value = if text == 0 { (number as i64).to_string().into() } else { self.tables.text(text) };
            if THREAD_NAMES.contains(&&*key) {
                name = value.clone();
            } else if THREAD_IDS.contains(&&*key) {
                tid = value.parse().unwrap_or(0);
            }
            pairs.push((Axis::Label(key.into()).to_string(), value));
        }
        let track = sink.track(Thread { name: &name, tid, ..Thread::default() });
        let context = (track, sink.attributes(pairs.iter().map(|(key, value)| (key.as_str(), &**value))));
        *self.contexts.entry(labels.into()).or_insert(context)
    }
}
