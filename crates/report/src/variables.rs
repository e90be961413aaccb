//! The sections on variables: a table, the costliest in full, and the way back from lines.

use ascribe_model::{Unit, metric};
use ascribe_query::amount::{count, duration, human, percent, share};
use ascribe_query::variables::{LEAST_PLACED, Place, Share, ThreadShare, Variable, Variables};

use crate::page::Page;
use crate::text::{DIM, PLAIN, cell};

const DESCRIBED: usize = 3;
/// A list leaves out what has less of its variable's cost.
const NOTABLE: f64 = 0.02;
const PATH_FRAMES: usize = 4;
const STRIP_WIDTH: usize = 32;
const SHADES: [char; 5] = ['·', '░', '▒', '▓', '█'];

fn function(place: &Place) -> String {
    if place.line == 0 { place.name.into() } else { format!("{}:{}", place.name, place.line) }
}

fn source(place: &Place) -> Option<String> {
    (place.line != 0).then(|| format!("{}:{}", place.file.rsplit('/').next().unwrap_or_default(), place.line))
}

/// The innermost frames first, up to `main`.
fn path(places: &[Place]) -> String {
    let places = &places[places.iter().position(|place| place.name == "main").unwrap_or(0)..];
    let shown = places.iter().rev().take(PATH_FRAMES).map(function);
    shown.chain((places.len() > PATH_FRAMES).then(|| "…".into())).collect::<Vec<_>>().join(" < ")
}

fn list(items: impl Iterator<Item = (String, i64)>, total: i64) -> String {
    let notable = items.filter(|(_, value)| share(*value, total) >= NOTABLE);
    notable.map(|(name, value)| format!("{name} {}", percent(share(value, total)))).collect::<Vec<_>>().join(", ")
}

fn named(shares: &[Share], total: i64) -> String {
    list(shares.iter().map(|it| (it.name.into(), it.total)), total)
}

fn thread(thread: &ThreadShare) -> String {
    let rank = thread.rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default();
    format!("{} [{}]{rank}", thread.name, thread.tid)
}

/// The variable from its start to its end, darker where the thread's cost is.
fn strip(parts: &[i64]) -> String {
    let sums: Vec<i64> = parts.chunks(parts.len().div_ceil(STRIP_WIDTH).max(1)).map(|it| it.iter().sum()).collect();
    let peak = sums.iter().copied().max().unwrap_or(0);
    let shade = |&sum: &i64| SHADES[((share(sum, peak) * 4.0).ceil() as usize).min(SHADES.len() - 1)];
    sums.iter().map(shade).collect()
}

fn meaning(variables: &Variables) -> String {
    let of_total = |part| percent(share(part, variables.total));
    let what = match variables.metric {
        metric::MEMORY => "Time stalled on each variable, by timer samples; it is neither latency nor misses.",
        metric::LATENCY => "Cycles that the hardware's sampled loads of each variable took.",
        metric::FIRST_TOUCH => "Page faults that first touched each variable.",
        metric::ALLOC => return "Bytes allocated for each variable.".into(),
        metric::PEAK => return "The most bytes that each variable's blocks of 4 KiB or more took at once.".into(),
        metric::LIVE => return "Bytes of each variable that were never freed.".into(),
        other => return format!("The {other} of each variable."),
    };
    let [exact, inferred] = [variables.exact, variables.inferred].map(of_total);
    let unresolved = of_total(variables.total - variables.exact - variables.inferred);
    format!("{what} {exact} exact, {inferred} inferred, {unresolved} unresolved.")
}

pub(crate) fn table(page: &mut Page, variables: &Variables) {
    page.paragraph("", &meaning(variables), DIM);
    for variable in &variables.list {
        let size = variable.size.map(|size| human(size, Unit::Bytes));
        let spread = variable
            .ranks
            .map(|it| format!("ranks {} to {}", human(it.least, variables.unit), human(it.most, variables.unit)));
        let facts = [variable.storage.map(String::from), size, variable.path.last().and_then(source), spread];
        let note = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
        page.row(
            &format!("{}  ", cell(variable.total, variables.total, Some(variables.unit))),
            variable.name,
            &note,
            PLAIN,
        );
    }
}

fn describe(page: &mut Page, variable: &Variable, unit: Unit) {
    let Variable { total, local, remote, ref threads, .. } = *variable;
    let callers = variable.path.split_last().map_or(&[][..], |(_, callers)| callers);
    let first_touch = variable.first_touch.as_ref().map(|touch| {
        let by = list(touch.threads.iter().map(|it| (thread(it), it.total)), touch.faults);
        let time = touch.time.map_or(String::new(), |time| format!(" that took {}", duration(time)));
        format!("about {} faults{time}, by {by}, in {}", count(touch.faults), path(&touch.path))
    });
    let locality = [("local".into(), local), ("remote".into(), remote)];
    let ranks = variable.ranks.map(|it| {
        let [least, mean, most] = [it.least, it.mean, it.most].map(|value| human(value, unit));
        format!("least {least}, mean {mean}, most {most} in rank {}, of {} ranks", it.costliest, it.ranks)
    });
    let facts = [
        (if variable.storage == Some("stack") { "frame" } else { "allocated" }, path(callers)),
        ("peak", variable.peak.map(|bytes| human(bytes, Unit::Bytes)).unwrap_or_default()),
        ("fields", named(&variable.fields, total)),
        ("lines", list(variable.lines.iter().map(|it| (function(&it.place), it.total)), total)),
        ("levels", named(&variable.levels, total)),
        ("first touch", first_touch.unwrap_or_default()),
        ("NUMA", list(locality.into_iter(), local + remote)),
        ("ranks", ranks.unwrap_or_default()),
    ];
    page.heading(variable.name);
    for (title, text) in facts.iter().filter(|(_, text)| !text.is_empty()) {
        page.paragraph(&format!("  {title:<12} "), text, PLAIN);
    }
    let placed = share(variable.placed, total);
    if placed > 0.0 {
        let verdict = if placed < LEAST_PLACED { ", which is too little to draw" } else { "" };
        page.paragraph("  offsets      ", &format!("known for {} of its cost{verdict}", percent(placed)), PLAIN);
    }
    for (index, it) in threads.iter().filter(|it| !it.parts.is_empty() && placed >= LEAST_PLACED).enumerate() {
        let title = if index == 0 { "start to end" } else { "" };
        let cells = format!("  {title:<12} {}{}  ", strip(&it.parts), cell(it.parts.iter().sum(), total, None));
        page.row(&cells, &thread(it), "", PLAIN);
    }
}

fn ranking(page: &mut Page, title: &str, shares: &[Share], unit: Unit) {
    if !shares.is_empty() {
        page.heading(title);
    }
    for it in shares.iter().filter(|it| share(it.total, shares[0].total) >= NOTABLE) {
        page.row(&format!("{:>9}  ", human(it.total, unit)), it.name, "", PLAIN);
    }
}

pub(crate) fn sections(page: &mut Page, variables: &Variables) {
    page.heading(&format!("Variables ({})", variables.metric));
    table(page, variables);
    let is_described = |it: &&Variable| it.storage.is_some() && share(it.total, variables.total) >= NOTABLE;
    for it in variables.list.iter().filter(is_described).take(DESCRIBED) {
        describe(page, it, variables.unit);
    }
    let objects: Vec<_> = variables.objects.iter().filter(|it| share(it.total, variables.total) >= NOTABLE).collect();
    if !objects.is_empty() {
        page.heading("Objects and their members");
    }
    for object in objects {
        let text = format!("{}  {}", object.name, named(&object.members, object.total));
        page.paragraph(&format!("{}  ", cell(object.total, variables.total, Some(variables.unit))), &text, PLAIN);
    }
    ranking(page, "Page-fault time by variable", &variables.faults, Unit::Nanoseconds);
    ranking(page, "Peak heap by variable", &variables.peaks, Unit::Bytes);
    page.heading("Lines and their variables");
    for line in &variables.lines {
        let text = format!("{}  {}", function(&line.place), named(&line.variables, line.total));
        page.paragraph(&format!("{}  ", cell(line.total, variables.total, Some(variables.unit))), &text, PLAIN);
    }
}
