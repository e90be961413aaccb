//! Says where one source changes what another measures.

use ascribe_model::Diagnostic;

use crate::options::{Options, SourceKind, Target};

pub(crate) fn notes(options: &Options) -> Vec<Diagnostic> {
    options.sources.iter().filter_map(|source| note(source, options)).collect()
}

fn note(source: &SourceKind, options: &Options) -> Option<Diagnostic> {
    let is_launched = matches!(options.target, Target::Launch(_));
    let cause = match source {
        SourceKind::Calls => "its probes slow every call, and change what the compiler optimises",
        SourceKind::Data if is_launched => "following the heap slows each native allocation and release",
        SourceKind::Accel if is_launched => "each call of the driver takes longer, most of all a transfer",
        _ => return None,
    };
    // Probes can keep the JIT from removing an allocation. Mere slowness leaves the bytes as they are.
    let suffers = |other: &&SourceKind| match other {
        SourceKind::Calls => false,
        SourceKind::Alloc | SourceKind::NativeMemory => *source == SourceKind::Calls,
        other => *other != source,
    };
    let others = options.sources.iter().filter(suffers).map(SourceKind::to_string);
    let distorted: Vec<_> = others.chain((!options.spans.is_empty()).then(|| "spans".into())).collect();
    let message = format!("-e {source} distorts {}: {cause}", distorted.join(", "));
    match source {
        _ if distorted.is_empty() => None,
        SourceKind::Calls => {
            let remedy = "record it apart, and give both profiles to `ascribe report`";
            Some(Diagnostic::warning("distorted", format!("{message}; {remedy}")))
        }
        // These two bring `cpu` along, so a warning would stand in each of their reports.
        _ => Some(Diagnostic::info("slowed", message)),
    }
}
