//! Names as their authors wrote them, without what differs from build to build.

use cpp_demangle::DemangleOptions;

/// What compilers append to the pieces and specialised copies of a function.
const CLONE_MARKS: [&str; 7] = [".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".localalias"];
const OPENMP_MARK: &str = "._omp_fn.";

/// Leaves out parameters and return types, Rust's hashes, symbol versions and clone marks.
pub fn demangle(symbol: &str) -> String {
    let symbol = symbol.split_once('@').map_or(symbol, |(name, _version)| name);
    let is_mark = |(at, mark): &(usize, &str)| {
        let rest = &symbol[at + mark.len()..];
        rest.is_empty() || rest.starts_with(|next: char| next == '.' || next.is_ascii_digit())
    };
    let mark = CLONE_MARKS.iter().flat_map(|mark| symbol.match_indices(mark)).filter(is_mark).min();
    let symbol = mark.map_or(symbol, |(at, _)| &symbol[..at]);
    // The OpenMP regions of one function differ only in this suffix.
    if let Some((function, region)) = symbol.split_once(OPENMP_MARK) {
        return format!("{}{OPENMP_MARK}{region}", demangle(function));
    }
    if let Some((module, name)) = symbol.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_")) {
        return format!("{module}::{name}");
    }
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    let options = DemangleOptions::new().no_params().no_return_type();
    let cpp =
        symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok());
    cpp.flatten().unwrap_or_else(|| symbol.into())
}

/// A Fortran procedure outside a module has an underscore after its name. Only its file tells it from a C function.
pub(crate) fn fortran_name(name: &str, file: &str) -> Option<String> {
    let extension = file.rsplit_once('.')?.1.to_ascii_lowercase();
    ["f", "for", "f77", "f90", "f95", "f03", "f08"].contains(&extension.as_str()).then_some(())?;
    let (function, region) = name.split_at(name.find(OPENMP_MARK).unwrap_or(name.len()));
    Some(format!("{}{region}", function.strip_suffix('_').filter(|_| function != "MAIN__")?))
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_match_across_builds() {
        assert_eq!(demangle("_ZN5shape6Circle4areaEd.isra.0.cold"), "shape::Circle::area");
        assert_eq!(demangle("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42"), "core::fmt::write");
        assert_eq!(demangle("_ZL5relaxPdi._omp_fn.1.cold"), "relax._omp_fn.1");
        assert_eq!(demangle("__solver_MOD_sweep._omp_fn.0"), "solver::sweep._omp_fn.0");
        assert_eq!(demangle("memcpy@@GLIBC_2.14"), "memcpy");
        assert_eq!(demangle("main.coldStart"), "main.coldStart");
        assert_eq!(demangle("f"), "f");
    }
}
